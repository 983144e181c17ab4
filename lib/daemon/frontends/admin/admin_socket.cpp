#include "daemon/frontends/admin/admin_socket.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include "common/http_client/client.hpp"

namespace interlink::reach {
namespace {

constexpr std::string_view socket_name = "reach.sock";

/// A socket's path may have only 107 bytes, and the data folder's may be longer.
std::string socket_in(const os::file& folder) { return cat("/proc/self/fd/", folder.get(), "/", socket_name); }

std::string name_of_caller(const os::stream& socket) {
  ucred caller{};
  socklen_t size = sizeof caller;
  getsockopt(socket.descriptor(), SOL_SOCKET, SO_PEERCRED, &caller, &size);
  return cat("local user ", caller.uid, ", process ", caller.pid);
}

task<> pass_to_the_pod(link::stream_ptr caller, link::stream_ptr pod) {
  for (;;) {
    auto next = co_await caller->receive();
    if (!next) break;
    co_await pod->send(next->on, std::move(next->bytes));
  }
  pod->close();
}

/// A pod that reads nothing would keep the other two from noticing.
task<> end_with_the_caller(link::stream_ptr caller, link::stream_ptr pod, duration lingering) {
  co_await caller->await_close();
  if (pod->is_open()) co_await os::sleep_for(lingering);
  pod->close();
}

task<> relay(std::shared_ptr<visit> guest, link::stream_ptr caller) {
  const auto asked = co_await link::receive_request(caller);
  result<link::stream_ptr> pod = asked.transform([](const link::request& /*unopened*/) { return link::stream_ptr(); });
  if (asked) pod = co_await guest->open(*asked);
  if (!pod) {
    const link::outcome refused{.problem = pod.error().message};
    co_return co_await link::finish(caller, refused);
  }
  const auto close_both = [caller, session = *pod] {
    caller->close();
    session->close();
  };
  // A forwarded connection may close with its last bytes still on their way.
  const duration lingering = asked->what == link::purpose::forward ? 60s : 0s;
  os::spawn_isolated("a session", end_with_the_caller(caller, *pod, lingering), close_both);
  os::spawn_isolated("a session", pass_to_the_pod(caller, *pod), close_both);
  for (bool is_sent = true; is_sent;) {
    auto next = co_await (*pod)->receive();
    if (!next) break;
    is_sent = co_await caller->send(next->on, std::move(next->bytes));
  }
  if (caller->is_open()) caller->close();
}

}  // namespace

local_door::local_door(gateway way)
    : way_(way), listener_([this](http::request& call) { return answer(&call); }, {.name = "admin", .guarded = true}) {}

result<> local_door::start() {
  auto folder = os::open(way_.site->data_folder, O_RDONLY | O_DIRECTORY);
  if (!folder) return std::unexpected(folder.error());
  folder_ = std::move(*folder);
  const auto listening = listener_.listen(socket_in(folder_));
  if (!listening) return fail(cat(way_.site->data_folder, "/", socket_name, ": ", listening.error().message));
  return {};
}

task<http::reply> local_door::answer(http::request* request) {
  // The socket's mode has admitted the caller.
  request->mark_authorized();
  if (request->header("upgrade") != link::protocol_name || request->path.empty())
    co_return http::refusal_reply(400, cat("this socket speaks only ", link::protocol_name));
  http::reply accepted{.status = 101};
  accepted.upgrade_headers["Upgrade"] = link::protocol_name;
  accepted.owner = owner_of(*way_.pods, request->path.substr(1));
  accepted.take_over = std::bind_front(&local_door::serve_caller, this, request->path.substr(1));
  co_return accepted;
}

task<> local_door::serve_caller(std::string uid, std::shared_ptr<os::channel> peer, std::string /*unread*/) {
  const auto guest = std::make_shared<visit>(way_, one_line(uid, 256), name_of_caller(peer->socket()));
  const auto accept = [guest](const link::stream_ptr& opened) {
    os::spawn_isolated("a session", relay(guest, opened), [opened] { opened->close(); });
  };
  co_await link::multiplexer::run(std::make_shared<link::multiplexer>(accept), std::move(peer), false);
}

task<result<std::shared_ptr<link::multiplexer>>> call_local_door(std::string data_folder, std::string uid) {
  const auto socket = os::open(data_folder, O_PATH | O_DIRECTORY).and_then([](const os::file& folder) {
    return os::stream::connect(socket_in(folder));
  });
  if (!socket) {
    co_return fail(cat("cannot connect to ", data_folder, "/", socket_name, ": ", socket.error().message,
                       "; this takes a daemon with a Link section, and its own user"));
  }
  web::request asked{.where = {.host = "localhost", .port = 80, .target = "/" + web::escape(uid)}};
  asked.headers = {{"Connection", "Upgrade"}, {"Upgrade", std::string(link::protocol_name)}};
  auto answer = co_await web::response::fetch(std::make_shared<os::channel>(*socket), std::move(asked));
  if (!answer) co_return std::unexpected(answer.error());
  if (answer->status() != 101) {
    const auto words = co_await answer->read_up_to(200);
    co_return fail(cat("the daemon answered ", answer->status(), ": ", one_line(words.value_or(""))));
  }
  const auto streams = std::make_shared<link::multiplexer>();
  os::spawn_isolated("the connection to the daemon", link::multiplexer::run(streams, answer->take_over().first, true));
  co_return streams;
}

}  // namespace interlink::reach
