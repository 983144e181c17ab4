#pragma once

#include <algorithm>
#include <utility>

#include "common/util/time.hpp"

namespace interlink::lifecycle {

/// The kubelet's waits before restarts: none, then 10 s, doubling up to 300 s. Ten good minutes start it over.
class backoff {
 public:
  timestamp next(timestamp ran_for) {
    if (ran_for > 600 * one_second) wait_ = 0;
    return std::exchange(wait_, std::clamp(2 * wait_, 10 * one_second, 300 * one_second));
  }

 private:
  timestamp wait_ = 0;
};

}  // namespace interlink::lifecycle
