#include "cli/serve/exit_watchdog.hpp"

#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <mutex>

namespace interlink::daemon {

exit_watchdog::exit_watchdog(duration timeout, int exit_code, std::string message)
    : thread_([timeout, exit_code, line = std::move(message) + "\n"](const std::stop_token& disarmed) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any().wait_for(lock, disarmed, timeout, [] { return false; });
        if (disarmed.stop_requested()) return;
        // The log is for the loop's thread only.
        (void)std::fputs(line.c_str(), stderr);
        _exit(exit_code);
      }) {}

}  // namespace interlink::daemon
