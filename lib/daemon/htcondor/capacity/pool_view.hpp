#pragma once

#include <memory>

#include "common/util/time.hpp"
#include "daemon/htcondor/capacity/snapshot.hpp"

namespace interlink::capacity {

/// Decides which of the collector's listings stands for the pool. It does no IO, and is told the time.
///
/// A collector forgets every slot when it restarts, and learns of each again at its startd's next update. So a listing
/// that is empty, or lacks more than a tenth of the slots, is accepted only once it has stayed so for `refill_time`.
class pool_view {
 public:
  /// Twice HTCondor's default UPDATE_INTERVAL, since the first update after a restart can be lost.
  static constexpr duration refill_time = 10min;

  void record_listing(snapshot listed, instant now);
  /// The time that the collector is away does not count, since no startd can reach it either.
  void record_failure() { last_short_listing_.reset(); }

  /// The last listing that was accepted; null before the first.
  [[nodiscard]] const std::shared_ptr<const snapshot>& accepted() const { return accepted_; }
  /// Why the latest listing was not accepted; empty if it was.
  [[nodiscard]] const std::string& rejection_reason() const { return rejection_reason_; }

 private:
  [[nodiscard]] bool is_short(const snapshot& listed) const;
  [[nodiscard]] std::string describe_rejection() const;

  std::shared_ptr<const snapshot> accepted_;
  std::string rejection_reason_;
  duration short_for_{};
  std::optional<instant> last_short_listing_;
};

}  // namespace interlink::capacity
