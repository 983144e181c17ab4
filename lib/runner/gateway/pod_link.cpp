#include "runner/gateway/pod_link.hpp"

#include <linux/filter.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <netpacket/packet.h>

#include <span>

#include "common/util/bytes.hpp"
#include "runner/gateway/namespaces.hpp"
#include "runner/gateway/socket_options.hpp"

namespace interlink::gateway {
namespace {

/// A replayed SYN comes from this address. A pod that forges it gains nothing, since its connection is then reset.
constexpr netlink::mac_address replay_mac{0x02, 0x77, 0, 0, 0, 2};
constexpr auto last_byte_of_source_mac = static_cast<std::uint32_t>(SKF_LL_OFF + 2 * ETH_ALEN - 1);
constexpr std::uint32_t tcp_flags_offset = 13;
constexpr std::uint32_t keep = UINT32_MAX;
constexpr std::uint32_t drop = 0;

/// Room for a burst of datagrams. The kernel lowers it to the machine's rmem_max.
constexpr int capture_buffer_bytes = 2 << 20;

result<> attach_filter(const io::file& socket, std::span<sock_filter> program) {
  const sock_fprog filter{.len = static_cast<unsigned short>(program.size()), .filter = program.data()};
  if (setsockopt(socket.get(), SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) == 0) return {};
  return io::system_failure("attach", "a socket filter");
}

/// Keeps all but TCP, and of that the pod's own SYNs. It sees a packet from its IP header on.
result<> attach_capture_filter(const io::file& socket, bool is_ipv4) {
  const sock_filter load_ipv4_header_size = BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0);
  const sock_filter load_ipv6_header_size = BPF_STMT(BPF_LDX | BPF_W | BPF_IMM, 40);
  const std::uint32_t protocol_offset = is_ipv4 ? 9 : 6;
  auto program = std::to_array<sock_filter>({
      BPF_STMT(BPF_LD | BPF_B | BPF_ABS, protocol_offset),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_TCP, 0, 6),  // else keep
      is_ipv4 ? load_ipv4_header_size : load_ipv6_header_size,
      BPF_STMT(BPF_LD | BPF_B | BPF_IND, tcp_flags_offset),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, TH_SYN | TH_ACK),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_SYN, 0, 3),  // else drop
      BPF_STMT(BPF_LD | BPF_B | BPF_ABS, last_byte_of_source_mac),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, replay_mac.back(), 1, 0),  // then drop
      BPF_STMT(BPF_RET | BPF_K, keep),
      BPF_STMT(BPF_RET | BPF_K, drop),
  });
  return attach_filter(socket, program);
}

/// Drops the SYNs that have not been replayed. It sees a segment from its TCP header on.
result<> attach_listener_filter(const io::file& socket) {
  auto program = std::to_array<sock_filter>({
      BPF_STMT(BPF_LD | BPF_B | BPF_ABS, tcp_flags_offset),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, TH_SYN, 0, 2),  // else keep
      BPF_STMT(BPF_LD | BPF_B | BPF_ABS, last_byte_of_source_mac),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, replay_mac.back(), 0, 1),  // else drop
      BPF_STMT(BPF_RET | BPF_K, keep),
      BPF_STMT(BPF_RET | BPF_K, drop),
  });
  return attach_filter(socket, program);
}

void send_frame(const io::file& socket, const netlink::mac_address& source, std::string_view packet) {
  if (packet.empty()) return;
  const bool is_ipv4 = static_cast<unsigned char>(packet.front()) >> 4 == 4;
  auto frame = netlink::raw_bytes(link_mac) + netlink::raw_bytes(source);
  append_big_endian(frame, is_ipv4 ? ETHERTYPE_IP : ETHERTYPE_IPV6, 2);
  (void)socket.write(frame.append(packet));
}

/// Whether a socket that sock_diag lists is bound so that it gets what comes to `destination`.
bool receives(const inet_diag_msg& socket, const net::endpoint& destination) {
  if (ntohs(socket.id.idiag_sport) != destination.port()) return false;
  const std::size_t size = socket.idiag_family == AF_INET ? 4 : 16;
  auto bound = net::address_from_bytes(netlink::raw_bytes(socket.id.idiag_src).substr(0, size));
  if (bound.is_v6() && bound.to_v6().is_v4_mapped()) bound = make_address_v4(boost::asio::ip::v4_mapped, bound.to_v6());
  if (bound.is_unspecified()) return bound.is_v6() || destination.address().is_v4();
  return bound == destination.address();
}

}  // namespace

result<io::file> open_packet_socket(int type, const char* interface, std::uint16_t ether_type) {
  io::file made(socket(AF_PACKET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const sockaddr_ll device{.sll_family = AF_PACKET,
                           .sll_protocol = htons(ether_type),
                           .sll_ifindex = static_cast<int>(if_nametoindex(interface))};
  const bool is_bound = made && bind(made.get(), reinterpret_cast<const sockaddr*>(&device), sizeof device) == 0;
  if (!is_bound) return io::system_failure("open", "a packet socket");
  return made;
}

result<pod_link> pod_link::open(const io::file& pod_network, address_plan addresses) {
  pod_link link(std::move(addresses));
  auto network = make_gateway_network(pod_network, link.addresses_);
  if (!network) return std::unexpected(network.error());
  link.gateway_network_ = std::move(*network);
  auto opened = link.open_gateways_sockets();
  if (opened) opened = run_in_network(pod_network, [&link] { return link.open_pods_sockets(); });
  if (!opened) return std::unexpected(opened.error());
  return link;
}

result<> pod_link::open_gateways_sockets() {
  std::vector<io::file> captures;
  auto opened = run_in_network(gateway_network_, [&]() -> result<> {
    for (const auto& link : addresses_.links()) {
      auto capture =
          open_packet_socket(SOCK_DGRAM, gateway_interface, link.pod.is_v4() ? ETHERTYPE_IP : ETHERTYPE_IPV6);
      if (!capture) return std::unexpected(capture.error());
      if (auto filtered = attach_capture_filter(*capture, link.pod.is_v4()); !filtered) return filtered;
      set_option(capture->get(), SOL_SOCKET, SO_RCVBUF, capture_buffer_bytes);
      captures.push_back(std::move(*capture));
    }
    auto sender = open_packet_socket(SOCK_RAW, gateway_interface, 0);
    if (!sender) return std::unexpected(sender.error());
    into_pod_ = std::move(*sender);
    return {};
  });
  for (auto& each : captures) captures_.emplace_back(std::move(each));
  return opened;
}

result<> pod_link::open_pods_sockets() {
  auto sender = open_packet_socket(SOCK_RAW, pod_interface, 0);
  if (!sender) return std::unexpected(sender.error());
  into_gateway_ = std::move(*sender);
  if (auto diagnostics = netlink::socket::open(NETLINK_SOCK_DIAG)) pods_sockets_ = std::move(*diagnostics);
  return {};
}

void pod_link::send_to_pod(std::string_view packet) const { send_frame(into_pod_, link_mac, packet); }

void pod_link::replay(std::string_view packet) const { send_frame(into_gateway_, replay_mac, packet); }

result<io::file> pod_link::transparent_socket(int family) const {
  io::file made;
  const auto outcome = run_in_network(gateway_network_, [&]() -> result<> {
    made = io::file(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (!made) return io::system_failure("open", "a socket");
    return {};
  });
  if (!outcome) return std::unexpected(outcome.error());
  if (family == AF_INET6) set_option(made.get(), SOL_IPV6, IPV6_V6ONLY, 1);
  set_option(made.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  const bool may_have_any_address = set_option(made.get(), SOL_IP, IP_TRANSPARENT, 1);
  const bool is_marked = set_option(made.get(), SOL_SOCKET, SO_MARK, gateway_mark);
  if (!may_have_any_address || !is_marked) return io::system_failure("open", "a transparent socket");
  return made;
}

result<io::file> pod_link::listen(int family, std::uint16_t port) const {
  auto listener = transparent_socket(family);
  if (!listener) return listener;
  if (const auto filtered = attach_listener_filter(*listener); !filtered) return std::unexpected(filtered.error());
  const net::endpoint any(family == AF_INET ? boost::asio::ip::tcp::v4() : boost::asio::ip::tcp::v6(), port);
  if (!bind_to(listener->get(), any) || ::listen(listener->get(), SOMAXCONN) != 0)
    return io::system_failure("listen on", cat("port ", port, " of the gateway"));
  return listener;
}

result<io::file> pod_link::socket_from(const net::endpoint& source) const {
  auto made = transparent_socket(net::family_of(source.address()));
  if (!made) return made;
  const bool is_bound = bind_to(made->get(), source) || bind_to(made->get(), {source.address(), 0});
  if (!is_bound) return io::system_failure("bind", source.address().to_string());
  return made;
}

bool pod_link::has_socket(net::protocol transport, const net::endpoint& destination) const {
  if (!pods_sockets_) return true;
  const bool is_tcp = transport == net::protocol::tcp;
  bool is_found = false;
  const auto on_socket = [&](std::string_view entry) {
    inet_diag_msg socket{};
    std::memcpy(&socket, entry.data(), std::min(entry.size(), sizeof socket));
    is_found = is_found || receives(socket, destination);
  };
  for (const std::uint8_t family : {AF_INET, AF_INET6}) {
    inet_diag_req_v2 query{.sdiag_family = family, .sdiag_protocol = IPPROTO_UDP, .idiag_states = UINT32_MAX};
    if (is_tcp) {
      query.sdiag_protocol = IPPROTO_TCP;
      query.idiag_states = 1U << TCP_LISTEN;
    }
    query.id.idiag_sport = htons(destination.port());
    const int error_number = pods_sockets_->dump(SOCK_DIAG_BY_FAMILY, netlink::raw_bytes(query), on_socket);
    if (error_number != 0) return true;
  }
  return is_found;
}

bool pod_link::has_unacknowledged_output() const {
  bool is_found = false;
  for (const std::uint8_t family : {AF_INET, AF_INET6}) {
    const inet_diag_req_v2 query{.sdiag_family = family,
                                 .sdiag_protocol = IPPROTO_TCP,
                                 .idiag_states = (1U << TCP_FIN_WAIT1) | (1U << TCP_CLOSING) | (1U << TCP_LAST_ACK)};
    const auto on_socket = [&is_found](std::string_view /*entry*/) { is_found = true; };
    if (pods_sockets_) (void)pods_sockets_->dump(SOCK_DIAG_BY_FAMILY, netlink::raw_bytes(query), on_socket);
  }
  return is_found;
}

}  // namespace interlink::gateway
