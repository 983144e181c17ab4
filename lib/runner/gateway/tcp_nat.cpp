#include "runner/gateway/tcp_nat.hpp"

#include <algorithm>

#include "runner/gateway/socket_options.hpp"

namespace interlink::gateway {
namespace {

/// Linux gives a connect up after 127 s, by default.
constexpr duration dial_timeout = 130s;
/// The pod's half of a handshake takes no time, unless its socket has been closed meanwhile.
constexpr duration handshake_timeout = 5s;
/// Most pods call a few ports again and again.
constexpr std::size_t cached_listeners = 16;
constexpr duration drain_poll_period = 2ms;

task<std::expected<io::stream, int>> connect_socket(io::file made, net::endpoint remote) {
  if (!made) co_return std::unexpected(EMFILE);
  int error_number = connect_to(made.get(), remote);
  const io::stream socket(std::move(made));
  if (error_number == EINPROGRESS) {
    socket.close_at(steady_now() + dial_timeout);
    const bool has_answer = co_await socket.await_writable();
    error_number = has_answer ? take_error(socket.descriptor()) : ETIMEDOUT;
    socket.close_at(instant::max());
  }
  if (error_number != 0) co_return std::unexpected(error_number);
  co_return socket;
}

/// The connection as the pod's packets have it.
net::flow flow_of_accepted(int socket) {
  net::flow ends;
  auto size = static_cast<socklen_t>(ends.source.capacity());
  getpeername(socket, ends.source.data(), &size);
  size = static_cast<socklen_t>(ends.destination.capacity());
  getsockname(socket, ends.destination.data(), &size);
  return ends;
}

}  // namespace

task<std::expected<io::stream, int>> dial_from_machine(net::endpoint remote) {
  io::file made(socket(net::family_of(remote.address()), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return connect_socket(std::move(made), std::move(remote));
}

tcp_nat::tcp_nat(const pod_link& link, const limits& bounds, io::task_group& tasks, std::function<void()> on_limit)
    : link_(&link),
      bounds_(bounds),
      tasks_(&tasks),
      on_limit_(std::move(on_limit)),
      incoming_room_(static_cast<int>(bounds.incoming_connections)) {}

void tcp_nat::handle_syn(const net::packet& syn, dialler chosen) {
  const auto known = outgoing_.find(syn.ends);
  const bool is_repeated = known != outgoing_.end() && known->second->sequence_number == syn.sequence_number();
  if (is_repeated) return;
  if (outgoing_count_ >= bounds_.outgoing_connections) {
    on_limit_();
    return refuse(syn, ECONNREFUSED);
  }
  const auto connection = std::make_shared<outgoing>();
  connection->syn = net::with_checksums(syn);
  connection->dial = std::move(chosen);
  if (!connection->dial) connection->dial = [this, ends = syn.ends] { return dial(ends); };
  connection->sequence_number = syn.sequence_number();
  outgoing_[syn.ends] = connection;
  ++outgoing_count_;
  tasks_->spawn("a connection from the pod", run_outgoing(syn.ends, connection));
}

task<> tcp_nat::run_outgoing(net::flow ends, std::shared_ptr<outgoing> connection) {
  const io::on_exit forget([&] {
    --outgoing_count_;
    const auto listed = outgoing_.find(ends);
    if (listed != outgoing_.end() && listed->second == connection) outgoing_.erase(listed);
  });
  const auto outside = co_await connection->dial();
  if (!outside) co_return refuse(net::parse_packet(connection->syn).value(), outside.error());
  co_await accept_from_pod(ends, connection);
  if (!connection->pods_side.is_open()) co_return outside->reset();
  co_await relay(connection->pods_side, *outside);
}

task<std::expected<io::stream, int>> tcp_nat::dial(net::flow ends) {
  const auto& addresses = link_->addresses();
  const bool is_pods_own_port =
      addresses.is_shared(ends.destination.address()) && link_->has_socket(net::protocol::tcp, ends.destination);
  if (is_pods_own_port) {
    auto inside = co_await connect_to_pod(ends);
    if (inside || inside.error() != ECONNREFUSED) co_return inside;
  }
  const auto remote = addresses.outside_destination(ends.destination);
  if (!remote) co_return std::unexpected(ECONNREFUSED);
  // What a policy denies gets no answer.
  if (!addresses.allows_call_to(net::protocol::tcp, *remote)) co_return std::unexpected(ETIMEDOUT);
  co_return co_await dial_from_machine(*remote);
}

task<> tcp_nat::accept_from_pod(net::flow ends, std::shared_ptr<outgoing> connection) {
  const auto kept_open = listener_for({net::family_of(ends.destination.address()), ends.destination.port()});
  if (!kept_open) co_return refuse(net::parse_packet(connection->syn).value(), ECONNREFUSED);
  link_->replay(connection->syn);
  co_await connection->accepted.wait_until(steady_now() + handshake_timeout);
}

std::shared_ptr<tcp_nat::listener> tcp_nat::listener_for(const listener_key& key) {
  if (auto open = listeners_[key].lock()) return open;
  std::erase_if(listeners_, [](const auto& each) { return each.second.expired(); });
  auto socket = link_->listen(key.first, key.second);
  if (!socket) return nullptr;
  auto made = std::make_shared<listener>(std::move(*socket));
  listeners_[key] = made;
  recent_listeners_.push_back(made);
  if (recent_listeners_.size() > cached_listeners) recent_listeners_.pop_front();
  tasks_->spawn("a listener of the gateway", run_listener(made->socket));
  return made;
}

task<> tcp_nat::run_listener(io::stream socket) {
  while (socket.is_open()) {
    io::file accepted(accept4(socket.descriptor(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!accepted) {
      // For want of descriptors, the connection stays in the backlog and the listener readable.
      if (errno != EAGAIN) co_await io::sleep_for(100ms);
      co_await socket.await_readable();
      continue;
    }
    const auto waiting = outgoing_.find(flow_of_accepted(accepted.get()));
    const io::stream pods_side(std::move(accepted));
    if (waiting == outgoing_.end()) {
      pods_side.reset();
      continue;
    }
    waiting->second->pods_side = pods_side;
    waiting->second->accepted.notify();
  }
}

void tcp_nat::refuse(const net::packet& syn, int error_number) const {
  switch (error_number) {
    case ETIMEDOUT: return;
    case ENETUNREACH:
    case EADDRNOTAVAIL: return link_->send_to_pod(net::make_unreachable(syn, net::unreachable::network));
    case EHOSTUNREACH: return link_->send_to_pod(net::make_unreachable(syn, net::unreachable::host));
    case EACCES:
    case EPERM: return link_->send_to_pod(net::make_unreachable(syn, net::unreachable::prohibited));
    default: return link_->send_to_pod(net::make_reset(syn));
  }
}

void tcp_nat::forward(io::stream caller, const net::flow& ends, io::semaphore::permit room,
                      std::function<void()> on_refusal) {
  tasks_->spawn("a connection to the pod",
                run_incoming(std::move(caller), ends, std::move(room), std::move(on_refusal)));
}

task<> tcp_nat::run_incoming(io::stream caller, net::flow ends, [[maybe_unused]] io::semaphore::permit room,
                             std::function<void()> on_refusal) {
  const auto inside = co_await connect_to_pod(ends);
  if (inside) co_return co_await relay(*inside, caller);
  if (inside.error() == ECONNREFUSED) on_refusal();
  caller.reset();
}

task<std::expected<io::stream, int>> tcp_nat::connect_to_pod(net::flow ends) {
  auto connected = co_await connect_socket(link_->socket_from(ends.source).value_or(io::file()), ends.destination);
  // Two callers can have one address and port in the pod, since all on the machine's loopback are the gateway.
  const bool is_in_use = !connected && connected.error() == EADDRNOTAVAIL;
  if (!is_in_use) co_return connected;
  const net::endpoint any_port(ends.source.address(), 0);
  co_return co_await connect_socket(link_->socket_from(any_port).value_or(io::file()), ends.destination);
}

task<> tcp_nat::relay(io::stream pod, io::stream outside) {
  const auto joined = std::make_shared<tcp_relay>(std::move(pod), std::move(outside));
  relays_.insert(joined.get());
  const io::on_exit forget([&] { relays_.erase(joined.get()); });
  const auto other_direction_done = std::make_shared<io::auto_reset_event>();
  tasks_->spawn("a connection of the pod", carry_to_pod(joined, other_direction_done));
  co_await joined->carry_from(tcp_relay::side::pod);
  co_await joined->await_end(tcp_relay::side::pod);
  co_await other_direction_done->wait_until();
}

task<> tcp_nat::carry_to_pod(std::shared_ptr<tcp_relay> joined, std::shared_ptr<io::auto_reset_event> done) {
  const io::on_exit notify([&] { done->notify(); });
  co_await joined->carry_from(tcp_relay::side::outside);
  co_await joined->await_end(tcp_relay::side::outside);
}

task<> tcp_nat::drain(instant deadline) {
  while (steady_now() < deadline && std::ranges::any_of(relays_, &tcp_relay::has_output_pending))
    co_await io::sleep_for(drain_poll_period);
}

}  // namespace interlink::gateway
