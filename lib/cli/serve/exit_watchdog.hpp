#pragma once

#include <string>
#include <thread>

#include "common/util/time.hpp"

namespace interlink::daemon {

/// Ends the process unless it is destroyed in time. It has its own thread, since what it bounds may block the loop or
/// cannot be cancelled, such as a write to a file system that hangs.
class exit_watchdog {
 public:
  /// `message` goes to stderr before the exit.
  exit_watchdog(duration timeout, int exit_code, std::string message);

 private:
  std::jthread thread_;
};

}  // namespace interlink::daemon
