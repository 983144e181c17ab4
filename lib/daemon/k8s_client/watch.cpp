#include "daemon/k8s_client/watch.hpp"

#include "common/io/retry.hpp"
#include "common/util/log.hpp"
#include "common/util/metrics.hpp"
#include "daemon/k8s_client/response_parser.hpp"

namespace interlink::k8s_client {
namespace {

constexpr std::size_t max_event_bytes = 16 << 20;
/// The server ends each watch after this long, so one that stays silent beyond it is dead.
constexpr std::chrono::seconds watch_timeout = 55s;
constexpr duration missing_resource_pause = 10min;

constexpr metrics::family unreadable_objects{"interlink_kubernetes_unreadable_objects_total",
                                             "Objects of the API server that could not be read, by resource."};

std::uint64_t& unreadable_count(std::string_view resource) {
  return metrics::counter(unreadable_objects, cat("resource=\"", resource, "\""));
}

/// False if the listener could not take the object.
bool deliver(const watcher& listener, const field& object, const std::function<void()>& take) {
  try {
    take();
    return true;
  } catch (const std::exception& thrown) {
    report_unreadable(listener.resource, object, thrown.what());
    return false;
  }
}

std::string selector_query(std::string_view fields, std::string_view labels) {
  auto query = "?fieldSelector=" + http_client::escape(fields);
  if (!labels.empty()) query += "&labelSelector=" + http_client::escape(labels);
  return query;
}

/// Lists and then watches one collection, as client-go's Reflector does.
class reflector {
 public:
  reflector(endpoint& server, const std::string& selector, watcher listener)
      : watches_(server.make_transport()),
        pages_(server, 1),
        path_(cat(listener.api, "/", listener.resource)),
        query_(selector_query(selector, listener.label_selector)),
        listener_(std::move(listener)) {}

  task<> run() {
    for (;;) {
      const auto began = steady_now();
      const bool lists = version_.empty();
      const auto done = co_await (lists ? list_page() : watch());
      if (!done && done.error().kind == fault::not_found && listener_.is_optional) {
        version_.clear();
        co_await io::sleep_for(missing_resource_pause);
        continue;
      }
      if (!done && done.error().message != last_error_) log::warning("following ", path_, ": ", done.error().message);
      last_error_ = done ? "" : done.error().message;
      if (!done && done.error().kind != fault::unavailable) version_.clear();
      if (done && lists) continue;
      // A server that ends each watch at once is not to be hammered.
      if (steady_now() > began + 5s) waits_.reset();
      co_await io::sleep_for(std::max(waits_.next(), std::exchange(retry_after_, {})));
    }
  }

 private:
  task<result<>> list_page() {
    const auto page = co_await pages_.get(cat(path_, query_, "&", list_.query()));
    const auto version = list_.take(page);
    if (!version) co_return std::unexpected(version.error());
    version_ = *version;
    const bool has_more_pages = version_.empty();
    if (has_more_pages) waits_.reset();
    co_return result<>();
  }

  task<result<>> watch() {
    auto path = cat(path_, query_, "&watch=1&allowWatchBookmarks=true&timeoutSeconds=", watch_timeout.count(),
                    "&resourceVersion=", http_client::escape(version_));
    watch_reader lines(listener_, version_);
    const watch_sink sink = [&lines](std::string_view bytes) { return lines.feed(bytes); };
    const auto response = co_await watches_->watch(std::move(path), watch_timeout + 10s, sink);
    version_ = lines.version();
    if (!response) co_return std::unexpected(response.error());
    if (response->status == 429) retry_after_ = response->retry_after;
    if (response->status != 200) co_return std::unexpected(failure_of(response->status, response->body));
    co_return result<>();
  }

  std::unique_ptr<transport> watches_;
  client pages_;
  std::string path_;
  std::string query_;
  watcher listener_;
  list_reader list_{listener_};
  std::string version_;  // empty: a list is due
  io::backoff waits_{8s};
  duration retry_after_{};
  std::string last_error_;
};

task<> run_reflector(endpoint* server, std::string selector, watcher listener) {
  reflector self(*server, selector, std::move(listener));
  co_await self.run();
}

}  // namespace

void report_unreadable(std::string_view resource, const field& object, std::string_view why) {
  const auto name =
      try_parse([&] { return cat(object["metadata"]["namespace"].text(), "/", object["metadata"]["name"].text()); });
  log::warning("cannot read ", quote(name.value_or("")), " of the ", resource, ": ", one_line(why));
  ++unreadable_count(resource);
}

std::string list_reader::query() const {
  return cat("limit=", page_size_, "&continue=", http_client::escape(next_page_));
}

result<std::string> list_reader::take(const result<json::value>& page) {
  // The objects may have been too large for the bound on an answer.
  page_size_ = page ? std::min(2 * page_size_, max_page_size) : (page_size_ + 1) / 2;
  auto version = page.and_then(
      [this](const json::value& answer) { return try_parse([&] { return take_items(field(answer, "")); }); });
  if (!version && version.error().kind != fault::unavailable) next_page_.clear();
  return version;
}

std::string list_reader::take_items(const field& page) {
  auto version = page["metadata"]["resourceVersion"].required_text();
  if (next_page_.empty()) {
    has_skipped_ = false;
    listener_->on_list_begin();
  }
  for (const auto& item : page["items"].items()) {
    if (!deliver(*listener_, item, [&] { listener_->on_object(item, true); })) has_skipped_ = true;
  }
  next_page_ = page["metadata"]["continue"].text();
  if (!next_page_.empty()) return {};
  listener_->on_list_end(has_skipped_);
  return version;
}

result<> watch_reader::feed(std::string_view bytes) {
  while (bytes.contains('\n')) {
    const auto line = std::exchange(unread_, {}).append(take_until(bytes, '\n'));
    if (auto consumed = take(line); !consumed) return consumed;
  }
  unread_ += bytes;
  if (unread_.size() > max_event_bytes) return fail("an event is larger than 16 MiB", fault::malformed);
  return {};
}

result<> watch_reader::take(std::string_view line) {
  const auto event = parse_response(line);
  if (!event) return std::unexpected(event.error());
  const auto version = try_parse([&] {
    const field top(*event, "");
    const auto type = top["type"].choice({"ERROR", "ADDED", "MODIFIED", "DELETED", "BOOKMARK"});
    const auto object = top["object"];
    if (type == "ERROR") {
      // Any other error may mean that the version is too old, or from before a restore.
      const bool is_only_busy = object["code"].number(0) == 429;
      throw validation_error(one_line(object["message"].text()), is_only_busy ? fault::unavailable : fault::conflict);
    }
    auto reached = object["metadata"]["resourceVersion"].required_text();
    if (type == "DELETED") deliver(*listener_, object, [&] { listener_->on_deletion(object); });
    if (type == "ADDED" || type == "MODIFIED")
      deliver(*listener_, object, [&] { listener_->on_object(object, false); });
    return reached;
  });
  return version.transform([this](const std::string& reached) { version_ = reached; });
}

void list_and_watch(io::task_group& tasks, endpoint& server, std::string selector, watcher listener) {
  // The series is there from the start, so that a rate shows the first one.
  unreadable_count(listener.resource);
  auto subject = "following the " + listener.resource;
  tasks.supervise(std::move(subject), [&server, selector = std::move(selector), listener = std::move(listener)] {
    return run_reflector(&server, selector, listener);
  });
}

}  // namespace interlink::k8s_client
