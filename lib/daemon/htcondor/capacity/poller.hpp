#pragma once

#include "common/io/loop.hpp"
#include "common/util/log.hpp"
#include "common/util/result.hpp"

namespace interlink::capacity {

/// How the polling of one source goes. Each source has a coroutine of its own.
class poller {
 public:
  explicit poller(std::string_view subject) : subject_(subject) {}

  /// Ends a poll. Logs an error when it begins or changes, and when it ends.
  template <class T>
  void record(const result<T>& outcome) {
    if (outcome) {
      if (failing()) log::info(subject_, " works again");
      error_message_.clear();
    } else if (outcome.error().message != error_message_) {
      error_message_ = outcome.error().message;
      log::warning(subject_, " failed: ", error_message_);
    }
    has_polled_ = true;
    polled_.notify_all();
  }

  task<> wait_for_first_poll(instant deadline) {
    if (!has_polled_) co_await polled_.wait_until(deadline);
  }
  /// Sleeps until `due`, or until `poll_now`.
  task<> wait_for_next_poll(instant due) { return wake_.wait_until(due); }
  void poll_now() { wake_.notify(); }

  [[nodiscard]] bool has_polled() const { return has_polled_; }
  [[nodiscard]] bool failing() const { return !error_message_.empty(); }
  [[nodiscard]] const std::string& error_message() const { return error_message_; }

 private:
  std::string_view subject_;
  io::auto_reset_event wake_;
  io::event polled_;
  bool has_polled_ = false;
  std::string error_message_;
};

}  // namespace interlink::capacity
