#include "daemon/k8s_client/watch.hpp"

#include "common/io/retry.hpp"
#include "common/util/log.hpp"
#include "common/util/metrics.hpp"
#include "daemon/k8s_client/answer.hpp"

namespace interlink::k8s_client {
namespace {

constexpr std::size_t max_event_bytes = 16 << 20;
/// The server ends each watch after this long, so one that stays silent beyond it is dead.
constexpr std::chrono::seconds watch_life = 55s;

constexpr metrics::family unreadable_objects{"interlink_kubernetes_unreadable_objects_total",
                                             "Objects of the API server that could not be read, by resource."};

std::uint64_t& unreadable_count(std::string_view resource) {
  return metrics::counter(unreadable_objects, cat("resource=\"", resource, "\""));
}

/// False if the listener could not take the object.
bool offer(const watcher& listener, const field& object, const std::function<void()>& take) {
  try {
    take();
    return true;
  } catch (const std::exception& thrown) {
    report_unreadable(listener.resource, object, thrown.what());
    return false;
  }
}

class follower {
 public:
  follower(endpoint& server, const std::string& selector, watcher listener)
      : server_(&server),
        pages_(server, 1),
        path_("/api/v1/" + listener.resource),
        query_("?fieldSelector=" + http_client::escape(selector)),
        listener_(std::move(listener)) {}

  task<> run() {
    for (;;) {
      const auto began = steady_now();
      const bool lists = version_.empty();
      const auto done = co_await (lists ? list_page() : watch());
      if (!done && done.error().message != error_message_)
        log::warning("following ", path_, ": ", done.error().message);
      error_message_ = done ? "" : done.error().message;
      if (!done && done.error().kind != fault::unavailable) version_.clear();
      if (done && lists) continue;
      // A server that ends each watch at once is not to be hammered.
      if (steady_now() > began + 5s) waits_.reset();
      co_await io::sleep_for(std::max(waits_.next(), std::exchange(demanded_pause_, {})));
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

  task<result<http_client::response>> open_watch() {
    co_await server_->refresh();
    const auto peer = co_await server_->connect();
    if (!peer) co_return std::unexpected(peer.error());
    auto asked = server_->request_for(
        "GET", cat(path_, query_, "&watch=1&allowWatchBookmarks=true&timeoutSeconds=", watch_life.count(),
                   "&resourceVersion=", http_client::escape(version_)));
    asked.max_silence = watch_life + 10s;
    co_return co_await http_client::response::fetch(*peer, std::move(asked));
  }

  task<result<>> watch() {
    auto response = co_await open_watch();
    server_->note("WATCH", response ? response->status() : 0, response ? "" : response.error().message);
    if (!response) co_return fail(response.error().message, fault::unavailable);
    if (response->status() != 200) {
      if (response->status() == 429) demanded_pause_ = retry_after(response->header("Retry-After"));
      const auto body = co_await response->read_up_to(65536);
      co_return std::unexpected(failure_of(response->status(), body.value_or("")));
    }
    for (watch_reader lines(listener_, version_);;) {
      const auto chunk = co_await response->read();
      if (!chunk) co_return fail("the watch broke off", fault::unavailable);
      if (chunk->empty()) co_return result<>();
      const auto taken = lines.feed(*chunk);
      version_ = lines.version();
      if (!taken) co_return taken;
    }
  }

  endpoint* server_;
  client pages_;
  std::string path_;
  std::string query_;
  watcher listener_;
  list_reader list_{listener_};
  std::string version_;  // empty: a list is due
  io::retry_waits waits_{8s};
  duration demanded_pause_{};
  std::string error_message_;
};

task<> run_follower(endpoint* server, std::string selector, watcher listener) {
  follower self(*server, selector, std::move(listener));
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
    if (!offer(*listener_, item, [&] { listener_->on_object(item, true); })) has_skipped_ = true;
  }
  next_page_ = page["metadata"]["continue"].text();
  if (!next_page_.empty()) return {};
  listener_->on_list_end(has_skipped_);
  return version;
}

result<> watch_reader::feed(std::string_view bytes) {
  while (bytes.contains('\n')) {
    const auto line = std::exchange(unread_, {}).append(take_until(bytes, '\n'));
    if (auto taken = take(line); !taken) return taken;
  }
  unread_ += bytes;
  if (unread_.size() > max_event_bytes) return fail("an event is larger than 16 MiB", fault::malformed);
  return {};
}

result<> watch_reader::take(std::string_view line) {
  const auto event = parse_answer(line);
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
    if (type == "DELETED") offer(*listener_, object, [&] { listener_->on_deletion(object); });
    if (type == "ADDED" || type == "MODIFIED") offer(*listener_, object, [&] { listener_->on_object(object, false); });
    return reached;
  });
  return version.transform([this](const std::string& reached) { version_ = reached; });
}

void follow(endpoint& server, std::string selector, watcher listener) {
  // The series is there from the start, so that a rate shows the first one.
  unreadable_count(listener.resource);
  auto subject = "following the " + listener.resource;
  io::supervise(std::move(subject), [&server, selector = std::move(selector), listener = std::move(listener)] {
    return run_follower(&server, selector, listener);
  });
}

}  // namespace interlink::k8s_client
