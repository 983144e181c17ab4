#pragma once

#include <optional>

#include "common/util/time.hpp"

namespace interlink::image {

/// When to ask a registry again after a transient failure. No IO.
///
/// A pull that has nothing to lose tries a few times in quick succession, and leaves the rest to the container's
/// back-off. One that has unpacked something goes on for `timeout`, since giving up discards all of it.
class retry_schedule {
 public:
  explicit retry_schedule(duration timeout = {}) : timeout_(timeout) {}

  /// Bytes of a layer have arrived.
  void progressed();
  /// How long to wait after a failure at `now`; nothing if the pull is to give up. `retry_after` is the server's wish.
  std::optional<duration> next_delay(instant now, duration retry_after);

  [[nodiscard]] bool has_progress() const { return has_progress_; }
  [[nodiscard]] duration timeout() const { return timeout_; }

 private:
  duration timeout_;
  bool has_progress_ = false;
  int failures_ = 0;  // since the last progress
  instant first_failure_;
};

}  // namespace interlink::image
