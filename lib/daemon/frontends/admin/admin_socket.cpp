#include "daemon/frontends/admin/admin_socket.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include "common/http_client/client.hpp"

namespace interlink::links {
namespace {

constexpr std::string_view socket_name = "reach.sock";

/// A socket's path may have only 107 bytes, and the data directory's may be longer.
std::string socket_in(const io::file& directory) { return cat("/proc/self/fd/", directory.get(), "/", socket_name); }

std::string name_of_caller(const io::stream& socket) {
  ucred caller{};
  socklen_t size = sizeof caller;
  getsockopt(socket.descriptor(), SOL_SOCKET, SO_PEERCRED, &caller, &size);
  return cat("local user ", caller.uid, ", process ", caller.pid);
}

task<> copy_to_pod(link::stream_ptr caller, link::stream_ptr pod) {
  for (;;) {
    auto next = co_await caller->receive();
    if (!next) break;
    co_await pod->send(next->on, std::move(next->bytes));
  }
  pod->close();
}

/// While a pod reads nothing, the tasks that copy are blocked and cannot notice that the caller has left.
/// The pod's stream holds the session's share of the bounds, so this does not keep it.
task<> close_with_caller(link::stream_ptr caller, std::weak_ptr<link::stream> pod, duration linger) {
  co_await caller->await_close();
  if (!pod.expired()) co_await io::sleep_for(linger);
  if (const auto blocked = pod.lock()) blocked->close();
}

task<> relay(io::task_group* tasks, std::shared_ptr<pod_session> session, link::stream_ptr caller) {
  const auto request = co_await link::receive_request(caller);
  result<link::stream_ptr> pod =
      request.transform([](const link::request& /*unopened*/) { return link::stream_ptr(); });
  if (request) pod = co_await session->open(*request);
  if (!pod) {
    const link::outcome refused{.error_message = pod.error().message};
    co_return co_await link::finish(caller, refused);
  }
  const auto close_both = [caller, session = *pod] {
    caller->close();
    session->close();
  };
  // A forwarded connection may close with its last bytes still on their way.
  const duration linger = request->what == link::request_type::forward ? 60s : 0s;
  tasks->spawn("a session", close_with_caller(caller, *pod, linger));
  tasks->spawn("a session", copy_to_pod(caller, *pod), close_both);
  for (bool is_sent = true; is_sent;) {
    auto next = co_await (*pod)->receive();
    if (!next) break;
    is_sent = co_await caller->send(next->on, std::move(next->bytes));
  }
  if (caller->is_open()) caller->close();
}

}  // namespace

admin_socket::admin_socket(session_context context)
    : context_(context),
      listener_([this](http::request& call) { return handle_upgrade(&call); },
                {.name = "admin", .requires_auth = true}) {}

result<> admin_socket::start() {
  auto directory = io::open(context_.config->data_directory, O_RDONLY | O_DIRECTORY);
  if (!directory) return std::unexpected(directory.error());
  directory_ = std::move(*directory);
  const auto listening = listener_.listen(socket_in(directory_));
  if (!listening) return fail(cat(context_.config->data_directory, "/", socket_name, ": ", listening.error().message));
  return {};
}

task<http::reply> admin_socket::handle_upgrade(http::request* request) {
  // The socket's mode has admitted the caller.
  request->mark_authorized();
  if (request->header("upgrade") != link::protocol_name || request->path.empty())
    co_return http::error_reply(400, cat("this socket speaks only ", link::protocol_name));
  http::reply accepted{.status = 101};
  accepted.upgrade_headers["Upgrade"] = link::protocol_name;
  accepted.owner = owner_of(*context_.pods, request->path.substr(1));
  accepted.take_over = std::bind_front(&admin_socket::serve_caller, this, request->path.substr(1));
  co_return accepted;
}

task<> admin_socket::serve_caller(std::string uid, std::shared_ptr<io::connection> peer, std::string /*unread*/) {
  const auto session = std::make_shared<pod_session>(context_, one_line(uid, 256), name_of_caller(peer->socket()));
  const auto accept = [session, tasks = &listener_.tasks()](const link::stream_ptr& opened) {
    tasks->spawn("a session", relay(tasks, session, opened), [opened] { opened->close(); });
  };
  co_await link::multiplexer::run(std::make_shared<link::multiplexer>(accept), std::move(peer), false);
}

task<result<std::shared_ptr<link::multiplexer>>> call_admin_socket(io::task_group* tasks, std::string data_directory,
                                                                   std::string uid) {
  const auto socket = io::open(data_directory, O_PATH | O_DIRECTORY).and_then([](const io::file& directory) {
    return io::stream::connect(socket_in(directory));
  });
  if (!socket) {
    co_return fail(cat("cannot connect to ", data_directory, "/", socket_name, ": ", socket.error().message,
                       "; this takes a daemon with a Link section, and its own user"));
  }
  http_client::request request{.where = {.host = "localhost", .port = 80, .target = "/" + http_client::escape(uid)}};
  request.headers = {{"Connection", "Upgrade"}, {"Upgrade", std::string(link::protocol_name)}};
  auto response = co_await http_client::response::fetch(std::make_shared<io::connection>(*socket), std::move(request));
  if (!response) co_return std::unexpected(response.error());
  if (response->status() != 101) {
    const auto body = co_await response->read_up_to(200);
    co_return fail(cat("the daemon answered ", response->status(), ": ", one_line(body.value_or(""))));
  }
  const auto streams = std::make_shared<link::multiplexer>();
  tasks->spawn("the connection to the daemon", link::multiplexer::run(streams, response->take_over().first, true));
  co_return streams;
}

}  // namespace interlink::links
