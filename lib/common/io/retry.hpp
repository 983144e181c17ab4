#pragma once

#include <algorithm>

#include "common/util/time.hpp"

namespace interlink::io {

/// From half of `time` to all of it, so that those who failed together do not try again together.
duration with_jitter(duration time);

/// The waits after failures: from a quarter of a second, doubling, with jitter.
class retry_waits {
 public:
  explicit retry_waits(duration longest) : longest_(longest) {}

  duration next() {
    last_ = std::min(std::max<duration>(2 * last_, 250ms), longest_);
    return with_jitter(last_);
  }
  void reset() { last_ = {}; }

 private:
  duration longest_;
  duration last_{};
};

}  // namespace interlink::io
