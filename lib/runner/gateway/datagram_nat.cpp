#include "runner/gateway/datagram_nat.hpp"

#include <algorithm>

#include "runner/gateway/socket_options.hpp"

namespace interlink::gateway {
namespace {

/// The IP header with any options, and the ports.
constexpr std::size_t quoted_header_size = 68;
/// What a ping socket gives before the sequence number.
constexpr std::size_t echo_header_size = 6;

io::file datagram_socket(net::protocol transport, const net::address& remote) {
  int protocol = IPPROTO_UDP;
  if (transport == net::protocol::echo) protocol = remote.is_v4() ? int{IPPROTO_ICMP} : int{IPPROTO_ICMPV6};
  return io::file(socket(net::family_of(remote), SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol));
}

/// Nothing for an error that only means that the datagram is lost.
std::optional<net::unreachable> icmp_error_for(int error_number) {
  switch (error_number) {
    case ECONNREFUSED: return net::unreachable::port;
    case ENETUNREACH: return net::unreachable::network;
    case EHOSTUNREACH: return net::unreachable::host;
    case EACCES:
    case EPERM: return net::unreachable::prohibited;
    default: return std::nullopt;
  }
}

}  // namespace

std::span<char> packet_buffer() {
  static std::array<char, net::max_packet_size> buffer;
  return buffer;
}

void datagram_nat::handle(const net::packet& datagram, const std::optional<net::endpoint>& chosen) {
  const auto& ends = datagram.ends;
  const bool is_ping = ends.transport == net::protocol::echo;
  if (is_ping && link_->addresses().is_on_link(ends.destination.address()))
    return link_->send_to_pod(net::make_datagram(ends.reversed(), datagram.payload));

  if (const auto known = flows_.find(ends); known != flows_.end() && chosen && known->second.remote != chosen)
    erase(known);
  if (!flows_.contains(ends)) {
    auto opened = chosen ? open_socket(ends.transport, *chosen) : open_flow(ends);
    if (!opened) return report_error(ends, datagram.whole, opened.error());
    const auto& state = insert(ends, std::move(*opened));
    if (state.kind == direction::outgoing) tasks_->spawn("a flow of the pod", read_answers(ends, state.socket));
  }
  const auto flow = flows_.find(ends);
  auto& state = flow->second;
  // A flow within the pod is not refreshed, so that a port which the pod has closed becomes the machine's again.
  if (state.kind == direction::within_pod) return link_->send_to_pod(net::make_datagram(ends, datagram.payload));

  refresh(ends, state);
  state.last_header = datagram.whole.substr(0, quoted_header_size);
  const auto bytes = is_ping ? datagram.segment : datagram.payload;
  const auto sent = sendto(state.socket.descriptor(), bytes.data(), bytes.size(), 0, state.remote.data(),
                           static_cast<socklen_t>(state.remote.size()));
  if (sent < 0) report_error(ends, datagram.whole, errno);
}

std::expected<datagram_nat::flow_state, int> datagram_nat::open_flow(const net::flow& ends) {
  const auto& addresses = link_->addresses();
  const bool is_pods_own_port =
      addresses.is_shared(ends.destination.address()) && link_->has_socket(net::protocol::udp, ends.destination);
  if (is_pods_own_port) return flow_state{.kind = direction::within_pod};

  const auto remote = addresses.outside_destination(ends.destination);
  const bool is_closed_port_of_gateway = !remote && addresses.is_on_link(ends.destination.address());
  if (!remote) return std::unexpected(is_closed_port_of_gateway ? ECONNREFUSED : EINVAL);
  // What a policy denies gets no answer.
  if (!addresses.allows_call_to(ends.transport, *remote)) return std::unexpected(ETIMEDOUT);
  return open_socket(ends.transport, *remote);
}

std::expected<datagram_nat::flow_state, int> datagram_nat::open_socket(net::protocol transport,
                                                                       const net::endpoint& remote) {
  auto socket = datagram_socket(transport, remote.address());
  if (!socket) return std::unexpected(errno);
  if (const int error_number = connect_to(socket.get(), remote); error_number != 0)
    return std::unexpected(error_number);
  return flow_state{.socket = io::stream(std::move(socket)), .remote = remote};
}

datagram_nat::flow_state& datagram_nat::insert(const net::flow& ends, flow_state state) {
  const bool is_incoming = state.kind == direction::incoming;
  const auto count = is_incoming ? incoming_count_ : flows_.size() - incoming_count_;
  if (count >= bounds_.datagram_flows) {
    const auto order_of_eviction = [is_incoming](const auto& flow) {
      const bool is_of_the_other_direction = (flow.second.kind == direction::incoming) != is_incoming;
      return std::pair(is_of_the_other_direction, flow.second.expires);
    };
    erase(std::ranges::min_element(flows_, {}, order_of_eviction));
  }
  if (is_incoming) ++incoming_count_;
  refresh(ends, state);
  if (!std::exchange(is_expiring_, true)) tasks_->spawn("the expiry of the pod's flows", expire_flows());
  return flows_[ends] = std::move(state);
}

void datagram_nat::erase(flow_table::iterator flow) {
  if (flow->second.kind == direction::incoming) --incoming_count_;
  if (flow->second.kind == direction::outgoing) flow->second.socket.close();
  flows_.erase(flow);
}

void datagram_nat::refresh(const net::flow& ends, flow_state& state) const {
  const bool is_short_lived = ends.destination.port() == dns_port || state.kind == direction::within_pod;
  state.expires = steady_now() + (is_short_lived ? bounds_.dns_flow_timeout : bounds_.flow_timeout);
}

void datagram_nat::report_error(const net::flow& ends, std::string_view quoted, int error_number) const {
  const auto what = icmp_error_for(error_number);
  if (what) link_->send_to_pod(net::make_unreachable({.ends = ends, .whole = quoted}, *what));
}

task<> datagram_nat::read_answers(net::flow ends, io::stream socket) {
  const auto buffer = packet_buffer();
  while (co_await socket.await_readable()) {
    const auto flow = flows_.find(ends);
    for (int count = 0; count < packets_per_turn; ++count) {
      const auto size = recv(socket.descriptor(), buffer.data(), buffer.size(), 0);
      if (size < 0 && errno == EAGAIN) break;
      if (size < 0) {
        report_error(ends, flow->second.last_header, errno);
        // The next datagram decides anew whose port it is.
        co_return erase(flow);
      }
      std::string_view payload(buffer.data(), static_cast<std::size_t>(size));
      if (ends.transport == net::protocol::echo) payload.remove_prefix(std::min(payload.size(), echo_header_size));
      link_->send_to_pod(net::make_datagram(ends.reversed(), payload));
      refresh(ends, flow->second);
    }
  }
}

void datagram_nat::publish(io::file socket, net::endpoint in_pod) {
  tasks_->spawn("a UDP port of the pod", read_callers(io::stream(std::move(socket)), std::move(in_pod)));
}

task<> datagram_nat::read_callers(io::stream socket, net::endpoint in_pod) {
  const auto buffer = packet_buffer();
  while (co_await socket.await_readable()) {
    for (int count = 0; count < packets_per_turn; ++count) {
      net::endpoint caller;
      auto caller_size = static_cast<socklen_t>(caller.capacity());
      const auto size = recvfrom(socket.descriptor(), buffer.data(), buffer.size(), 0, caller.data(), &caller_size);
      if (size < 0) break;
      if (!link_->addresses().allows_caller(net::protocol::udp, caller.address(), in_pod.port())) continue;
      const net::flow answers{net::protocol::udp, in_pod, link_->addresses().source_in_pod(caller)};
      if (const auto known = flows_.find(answers); known != flows_.end()) erase(known);
      insert(answers, {.kind = direction::incoming, .socket = socket, .remote = caller});
      link_->send_to_pod(net::make_datagram(answers.reversed(), {buffer.data(), static_cast<std::size_t>(size)}));
    }
  }
}

task<> datagram_nat::expire_flows() {
  const io::on_exit stop([this] { is_expiring_ = false; });
  while (!flows_.empty()) {
    co_await io::sleep_for(bounds_.dns_flow_timeout);
    const auto now = steady_now();
    for (auto next = flows_.begin(); next != flows_.end();) {
      const auto flow = next++;
      if (flow->second.expires <= now) erase(flow);
    }
  }
}

}  // namespace interlink::gateway
