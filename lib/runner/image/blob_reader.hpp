#pragma once

#include "runner/image/registry.hpp"
#include "runner/image/retry_schedule.hpp"

namespace interlink::image {

/// The bytes of one blob, over as many connections as it takes. The caller must check them against the digest.
class blob_reader {
 public:
  /// Is told why the reader waits, and with an empty text that bytes arrive again.
  using observer = std::function<void(std::string_view)>;

  /// One `retries` serves all layers of an image.
  blob_reader(registry& source, std::string digest, retry_schedule& retries, observer on_wait)
      : source_(&source), digest_(std::move(digest)), retries_(&retries), on_wait_(std::move(on_wait)) {}

  /// The next chunk; empty at the end. Fails with `fault::timed_out` once the schedule's timeout has passed.
  task<result<std::string>> read();

 private:
  task<fetched<std::string>> try_to_read();
  task<fetched<void>> open();

  registry* source_;
  std::string digest_;
  retry_schedule* retries_;
  observer on_wait_;
  std::optional<http_client::response> response_;
  std::uint64_t delivered_ = 0;
  std::uint64_t repeated_ = 0;  // how many bytes the response has yet to bring that were delivered already
  bool has_ended_ = false;
};

}  // namespace interlink::image
