#pragma once

#include "apiserver/client.hpp"

namespace interlink::apiserver {

/// Who is told of a collection's objects. The two that take one may throw `refusal`.
struct watcher {
  std::function<void()> on_list_begin;
  /// Every object that there is has been given since the last `on_list_begin`.
  std::function<void()> on_list_end;
  std::function<void(const field& object, bool is_listed)> on_object;
  std::function<void(const field& object)> on_deletion;
};

/// Reads the lines of one watch as they arrive. No IO.
class watch_reader {
 public:
  watch_reader(const watcher& listener, std::string version) : listener_(&listener), version_(std::move(version)) {}

  /// `fault::unavailable` means that the watch may resume. After any other failure it takes a list to be sure.
  result<> feed(std::string_view bytes);
  /// From where the next watch is to start.
  [[nodiscard]] const std::string& version() const { return version_; }

 private:
  result<> take(std::string_view line);

  const watcher* listener_;
  std::string version_;
  std::string unread_;
};

/// Lists a collection and then watches it, through any outage, for as long as the loop runs.
/// `selector` is a field selector, or empty.
task<> follow(endpoint* server, std::string path, std::string selector, watcher listener);

}  // namespace interlink::apiserver
