#pragma once

#include "common/io/task_group.hpp"
#include "daemon/k8s_client/client.hpp"

namespace interlink::k8s_client {

/// The handlers of a collection's objects. If one of the two that take an object throws, that object is skipped, logged
/// and counted, and the list or watch goes on.
struct watcher {
  std::string resource;         // such as "pods"
  std::string api = "/api/v1";  // the path of its group and version
  bool is_optional = false;     // a server that lacks the resource is asked again only now and then, with no warning
  std::function<void()> on_list_begin;
  /// Every object that there is has been offered since the last `on_list_begin`. If any was skipped, the listener may
  /// not know which it was, and must not take one that it misses for deleted.
  std::function<void(bool has_skipped)> on_list_end;
  std::function<void(const field& object, bool is_listed)> on_object;
  std::function<void(const field& object)> on_deletion;
  std::string label_selector;  // an object that ceases to match counts as deleted
};

/// Logs and counts an object that cannot be read, or not in full.
void report_unreadable(std::string_view resource, const field& object, std::string_view why);

/// Reads the pages of one list after another. No IO.
class list_reader {
 public:
  explicit list_reader(const watcher& listener) : listener_(&listener) {}

  /// The query parameters for the next page.
  [[nodiscard]] std::string query() const;
  /// Takes the answer to that. Gives the version to watch from, or an empty one while pages remain.
  /// After `fault::unavailable` the list goes on where it was, and after any other failure it begins again.
  result<std::string> take(const result<json::value>& page);

 private:
  static constexpr int max_page_size = 200;

  std::string take_items(const field& page);

  const watcher* listener_;
  std::string next_page_;  // the server's token; empty for the first page
  int page_size_ = max_page_size;
  bool has_skipped_ = false;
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

/// Lists a resource and then watches it, through any outage, as a task of `tasks`.
/// `selector` is a field selector, or empty.
void list_and_watch(io::task_group& tasks, endpoint& server, std::string selector, watcher listener);

}  // namespace interlink::k8s_client
