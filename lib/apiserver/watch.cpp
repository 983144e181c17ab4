#include "apiserver/watch.hpp"

#include "base/log.hpp"
#include "os/retry.hpp"

namespace interlink::apiserver {
namespace {

constexpr std::size_t max_event_bytes = 16 << 20;
constexpr int largest_page = 200;
/// The server ends each watch after this long, so one that stays silent beyond it is dead.
constexpr std::chrono::seconds watch_life = 55s;

class follower {
 public:
  follower(endpoint& server, std::string path, const std::string& selector, watcher listener)
      : server_(&server),
        pages_(server, 1),
        path_(std::move(path)),
        query_("?fieldSelector=" + web::escape(selector)),
        listener_(std::move(listener)) {}

  task<> run() {
    os::retry_waits waits(8s);
    for (;;) {
      const auto began = steady_now();
      const bool lists = version_.empty();
      const auto done = co_await (lists ? list() : watch());
      if (!done && done.error().message != problem_) log::warning("following ", path_, ": ", done.error().message);
      problem_ = done ? "" : done.error().message;
      if (!done && done.error().kind != fault::unavailable) version_.clear();
      if (done && lists) continue;
      // A server that ends each watch at once is not to be hammered.
      if (steady_now() > began + 5s) waits.reset();
      co_await os::sleep_for(std::max(waits.next(), std::exchange(demanded_pause_, {})));
    }
  }

 private:
  task<result<>> list() {
    listener_.on_list_begin();
    std::string next_page;
    std::string version;
    do {
      const auto page =
          co_await pages_.get(cat(path_, query_, "&limit=", page_size_, "&continue=", web::escape(next_page)));
      // The objects may have been too large for the bound on an answer.
      page_size_ = page ? std::min(2 * page_size_, largest_page) : (page_size_ + 1) / 2;
      if (!page) co_return std::unexpected(page.error());
      const auto taken = reading([&] {
        const field top(*page, "");
        version = top["metadata"]["resourceVersion"].required_text();
        for (const auto& item : top["items"].items()) listener_.on_object(item, true);
        return top["metadata"]["continue"].text();
      });
      if (!taken) co_return std::unexpected(taken.error());
      next_page = *taken;
    } while (!next_page.empty());
    version_ = version;
    listener_.on_list_end();
    co_return result<>();
  }

  task<result<web::response>> open_watch() {
    co_await server_->refresh();
    const auto peer = co_await server_->connect();
    if (!peer) co_return std::unexpected(peer.error());
    auto asked = server_->request_for("GET", cat(path_, query_, "&watch=1&allowWatchBookmarks=true&timeoutSeconds=",
                                                 watch_life.count(), "&resourceVersion=", web::escape(version_)));
    asked.longest_silence = watch_life + 10s;
    co_return co_await web::response::fetch(*peer, std::move(asked));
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
      const auto piece = co_await response->read();
      if (!piece) co_return fail("the watch broke off", fault::unavailable);
      if (piece->empty()) co_return result<>();
      const auto taken = lines.feed(*piece);
      version_ = lines.version();
      if (!taken) co_return taken;
    }
  }

  endpoint* server_;
  client pages_;
  std::string path_;
  std::string query_;
  watcher listener_;
  std::string version_;  // empty: a list is due
  int page_size_ = largest_page;
  duration demanded_pause_{};
  std::string problem_;
};

}  // namespace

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
  const auto event = parse_json(line);
  if (!event) return std::unexpected(event.error());
  const auto version = reading([&] {
    const field top(*event, "");
    const auto type = top["type"].choice({"ERROR", "ADDED", "MODIFIED", "DELETED", "BOOKMARK"});
    const auto object = top["object"];
    if (type == "ERROR") {
      // Any other error may mean that the version is too old, or from before a restore.
      const bool is_only_busy = object["code"].number(0) == 429;
      throw refusal(one_line(object["message"].text()), is_only_busy ? fault::unavailable : fault::refused);
    }
    auto reached = object["metadata"]["resourceVersion"].required_text();
    if (type == "DELETED") listener_->on_deletion(object);
    if (type == "ADDED" || type == "MODIFIED") listener_->on_object(object, false);
    return reached;
  });
  return version.transform([this](const std::string& reached) { version_ = reached; });
}

task<> follow(endpoint* server, std::string path, std::string selector, watcher listener) {
  follower self(*server, std::move(path), selector, std::move(listener));
  co_await self.run();
}

}  // namespace interlink::apiserver
