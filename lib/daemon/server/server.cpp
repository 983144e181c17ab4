#include "daemon/server/server.hpp"

#include <unistd.h>

#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <list>

#include "common/io/sockets.hpp"
#include "daemon/server/connection.hpp"

namespace interlink::http {
namespace {

/// A client cannot repeat a POST that crosses the closing of an idle connection. In this time a busy client has used
/// each of its connections once more, and has been told in the answer to close it.
constexpr duration idle_grace = 250ms;
constexpr duration drain_poll_period = 5ms;

struct listening_socket {
  boost::asio::basic_socket_acceptor<stream_protocol, loop_executor> acceptor{io::loop().get_executor()};
  connection_filter filter;
  bool is_inherited = false;  // from systemd, which keeps its backlog for the next process
  std::string path;           // of a Unix socket that this process has made
};

}  // namespace

struct server::state {
  state(handler on_request, limits bounds) : pool(std::move(on_request), bounds, tasks) {}

  connection_pool pool;
  std::list<listening_socket> listeners;
  instant closed_at;
  io::task_group tasks;

  result<listening_socket*> start_accepting(io::file socket, connection_filter filter);
  task<> accept(listening_socket* listener);
  void start_connection(const listening_socket& listener, peer_socket peer);
  void accept_backlog(listening_socket& listener);
  task<> enforce_deadlines();
  void close_each(const std::function<bool(connection&)>& should_close) const;
  [[nodiscard]] bool has_connection_in(connection::phase wanted) const;
};

result<listening_socket*> server::state::start_accepting(io::file socket, connection_filter filter) {
  const auto address = io::local_address(socket.get());
  if (!address) return fail("the listener is no TCP or Unix socket");
  listening_socket added{.filter = std::move(filter)};
  boost::system::error_code failure;
  added.acceptor.assign(stream_protocol(address->family, 0), socket.get(), failure);
  if (failure) return io::system_failure("listen on", address->text(), failure.value());
  socket.release();

  if (listeners.empty()) {
    tasks.supervise("the deadlines of connections", [this] { return enforce_deadlines(); });
  }
  auto* const listener = &listeners.emplace_back(std::move(added));
  tasks.supervise("the listener on " + address->text(), [this, listener] { return accept(listener); });
  return listener;
}

task<> server::state::accept(listening_socket* listener) {
  auto& acceptor = listener->acceptor;
  while (acceptor.is_open()) {
    boost::system::error_code failure;
    auto peer = co_await acceptor.async_accept(boost::asio::redirect_error(boost::asio::use_awaitable, failure));
    if (!failure) io::isolate_call("a new connection", [&] { start_connection(*listener, std::move(peer)); });
    // Out of descriptors, most likely. Connections that end will free some.
    if (failure && acceptor.is_open()) co_await io::sleep_for(50ms);
  }
}

void server::state::start_connection(const listening_socket& listener, peer_socket peer) {
  std::optional<reply> rejection;
  result<caller_role> role = caller_role::other;
  if (listener.filter) role = listener.filter(peer.native_handle());
  if (!role) rejection = error_reply(403, role.error().message);
  if (pool.open.size() >= pool.bounds.connections) {
    ++*pool.refused_connections;
    if (const auto evicted = pool.evictable.next()) {
      (*evicted)->close();
    } else if (!rejection) {
      rejection = error_reply(503, cat("the daemon has ", pool.bounds.connections, " connections already"));
    }
  }
  auto added = std::make_unique<connection>(pool, std::move(peer), role.value_or(caller_role::other));
  if (rejection || pool.bounds.requires_auth) added->allow_eviction();
  tasks.spawn("a connection", connection::serve(std::move(added), std::move(rejection)));
}

/// Closing a listener resets the connections that the kernel has made for it, whose callers may have sent a request.
void server::state::accept_backlog(listening_socket& listener) {
  boost::system::error_code failure;
  listener.acceptor.non_blocking(true, failure);
  for (int count = 0; count < SOMAXCONN && !failure; ++count) {
    auto peer = listener.acceptor.accept(failure);
    if (!failure) start_connection(listener, std::move(peer));
  }
}

/// One clock for all connections costs less than a timer for each request.
task<> server::state::enforce_deadlines() {
  while (!pool.is_closing) {
    co_await io::sleep_for(250ms);
    close_each([now = steady_now()](const connection& each) { return each.is_late(now); });
  }
}

void server::state::close_each(const std::function<bool(connection&)>& should_close) const {
  // A connection leaves the set as it closes.
  for (auto next = pool.open.begin(); next != pool.open.end();) {
    auto* const each = *next++;
    if (should_close(*each)) each->close();
  }
}

bool server::state::has_connection_in(connection::phase wanted) const {
  return std::ranges::any_of(pool.open, [wanted](connection* each) { return each->current_phase() == wanted; });
}

server::server(handler on_request, limits bounds) : state_(std::make_unique<state>(std::move(on_request), bounds)) {}

server::~server() = default;

io::task_group& server::tasks() { return state_->tasks; }

void server::secure_with(tls::context settings) { state_->pool.tls_settings = std::move(settings); }

result<int> server::listen(const std::string& address, int port, connection_filter filter) {
  auto socket = io::listen_on_tcp(address, port);
  if (!socket) return std::unexpected(socket.error());
  const int chosen_port = io::local_address(socket->get()).value_or(io::socket_address()).port;
  const auto listener = state_->start_accepting(std::move(*socket), std::move(filter));
  if (!listener) return std::unexpected(listener.error());
  return chosen_port;
}

result<> server::listen(const std::string& socket_path, connection_filter filter) {
  auto socket = io::listen_on_path(socket_path);
  if (!socket) return std::unexpected(socket.error());
  const auto listener = state_->start_accepting(std::move(*socket), std::move(filter));
  if (!listener) return std::unexpected(listener.error());
  (*listener)->path = socket_path;
  return {};
}

result<> server::adopt(io::file listener, connection_filter filter) {
  const auto adopted = state_->start_accepting(std::move(listener), std::move(filter));
  if (!adopted) return std::unexpected(adopted.error());
  (*adopted)->is_inherited = true;
  return {};
}

void server::close() {
  if (std::exchange(state_->pool.is_closing, true)) return;
  state_->closed_at = steady_now();
  for (auto& each : state_->listeners) {
    if (!each.path.empty()) unlink(each.path.c_str());
    if (!each.is_inherited) state_->accept_backlog(each);
    boost::system::error_code ignored;
    each.acceptor.close(ignored);
  }
}

task<> server::await_requests(instant deadline) {
  using enum connection::phase;
  // Each pause also lets an accept or a read that the kernel has completed reach its coroutine.
  do {
    co_await io::sleep_for(drain_poll_period);
    if (steady_now() >= state_->closed_at + idle_grace)
      state_->close_each([](connection& each) { return each.current_phase() == idle; });
  } while ((state_->has_connection_in(reading) || state_->has_connection_in(idle)) && steady_now() < deadline);
}

task<> server::drain(instant deadline) {
  using enum connection::phase;
  co_await await_requests(deadline);
  while (state_->has_connection_in(answering) && steady_now() < deadline) co_await io::sleep_for(drain_poll_period);
  state_->close_each([](const connection& /*each*/) { return true; });
}

}  // namespace interlink::http
