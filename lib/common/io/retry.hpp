#pragma once

#include <algorithm>

#include "common/util/time.hpp"

namespace interlink::io {

/// From half of `time` to all of it, so that those who failed together do not try again together.
duration with_jitter(duration time);

/// Exponential back-off after failures: from a quarter of a second, doubling, with jitter.
class backoff {
 public:
  explicit backoff(duration max_delay) : max_delay_(max_delay) {}

  duration next() {
    last_ = std::min(std::max<duration>(2 * last_, 250ms), max_delay_);
    return with_jitter(last_);
  }
  void reset() { last_ = {}; }

 private:
  duration max_delay_;
  duration last_{};  // before jitter
};

}  // namespace interlink::io
