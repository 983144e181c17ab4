#include "runner/cluster/interface.hpp"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "common/netlink/configurator.hpp"
#include "runner/gateway/namespaces.hpp"
#include "runner/gateway/socket_options.hpp"

namespace interlink::cluster {
namespace {

constexpr const char* pods_end = "cluster0";
constexpr const char* runners_end = "runner0";
/// Without ARP the pod sends to its own address, which the kernel at the other end takes for another host's.
constexpr netlink::mac_address pods_mac{0x02, 0x77, 0, 0, 1, 1};
constexpr netlink::mac_address runners_mac{0x02, 0x77, 0, 0, 1, 2};
/// Room for a burst. The kernel lowers it to the machine's rmem_max.
constexpr int receive_buffer_bytes = 4 << 20;

/// What a packet socket with PACKET_VNET_HDR reads and writes.
struct frame {
  net::offload_header offload;
  ether_header link;
  std::array<char, UINT16_MAX> packet;
};
constexpr std::size_t frame_header_size = offsetof(frame, packet);

/// The kernel then splits what a program has joined by UDP_SEGMENT, as QUIC's libraries do. A kernel without that
/// feature has nothing to switch off.
void switch_off_udp_segmentation(const char* device) {
  constexpr std::uint32_t max_features = 256;
  constexpr std::uint32_t block_bits = 32;
  const io::file any_socket(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const auto call_ethtool = [&](std::vector<std::uint32_t>& words) {
    ifreq request{};
    std::string_view(device).copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_data = reinterpret_cast<char*>(words.data());
    return ioctl(any_socket.get(), SIOCETHTOOL, &request) == 0;
  };

  // An ethtool_gstrings: the command, the set, the count, and the names.
  std::vector<std::uint32_t> listing{ETHTOOL_GSTRINGS, ETH_SS_FEATURES, 0};
  listing.resize(listing.size() + (max_features * ETH_GSTRING_LEN / sizeof(std::uint32_t)));
  if (!call_ethtool(listing)) return;
  const auto count = listing[2];
  const auto* const names = reinterpret_cast<const char*>(&listing[3]);

  // An ethtool_sfeatures: the command, the count of blocks, and in each the bits to change and their new values.
  const auto blocks = (count + block_bits - 1) / block_bits;
  std::vector<std::uint32_t> change{ETHTOOL_SFEATURES, blocks};
  change.resize(change.size() + (std::size_t{2} * blocks));
  for (std::size_t index = 0; index < count; ++index) {
    if (std::string_view(names + (index * ETH_GSTRING_LEN)) == "tx-udp-segmentation")
      change[2 + (2 * (index / block_bits))] = 1U << (index % block_bits);
  }
  call_ethtool(change);
}

result<io::file> open_runners_socket() {
  auto made = gateway::open_packet_socket(SOCK_RAW, runners_end, ETHERTYPE_IP);
  if (!made) return made;
  if (!gateway::set_option(made->get(), SOL_PACKET, PACKET_VNET_HDR, 1))
    return io::system_failure("ask for", "a packet socket's offload header");
  gateway::set_option(made->get(), SOL_SOCKET, SO_RCVBUF, receive_buffer_bytes);
  return made;
}

}  // namespace

interface::interface(const io::file& pod_network, net::address pod, io::file socket)
    : pod_network_(&pod_network), pod_(std::move(pod)), socket_(std::move(socket)) {}

result<interface> interface::open(const io::file& pod_network, const io::file& far_network, net::address pod) {
  io::file socket;
  const auto set_up_runners_end = [&] {
    const auto made = netlink::configure([&](netlink::configurator& ip) {
      ip.add_veth({runners_end, runners_mac, gateway::link_mtu}, {pods_end, pods_mac, gateway::link_mtu}, pod_network);
      ip.bring_up(runners_end, IFF_NOARP);
    });
    return made.and_then(open_runners_socket).transform([&socket](io::file opened) { socket = std::move(opened); });
  };
  const auto set_up_pods_end = [] {
    switch_off_udp_segmentation(pods_end);
    // Answers from a Service's endpoint outside the cluster come by eth0. And any filter drops all that comes to an
    // interface without an address.
    return gateway::switch_off_reverse_path_filter({gateway::pod_interface, pods_end}).and_then([] {
      return netlink::configure([](netlink::configurator& ip) { ip.bring_up(pods_end, IFF_NOARP); });
    });
  };
  auto done = gateway::run_in_network(far_network, set_up_runners_end);
  if (done) done = gateway::run_in_network(pod_network, set_up_pods_end);
  if (!done) return std::unexpected(done.error());
  return interface(pod_network, std::move(pod), std::move(socket));
}

result<> interface::route(const std::vector<net::ipv4_range>& ranges) {
  if (ranges == routed_) return {};
  // The new ones go in first, so that no address leaves by the machine meanwhile.
  const auto change = [&](netlink::configurator& ip) {
    for (const auto& range : ranges) {
      if (!std::ranges::binary_search(routed_, range)) ip.add_route({range, pods_end, pod_});
    }
    for (const auto& range : routed_) {
      if (!std::ranges::binary_search(ranges, range)) ip.delete_route({range, pods_end, pod_});
    }
  };
  auto done = gateway::run_in_network(*pod_network_, [&] { return netlink::configure(change); });
  if (done) routed_ = ranges;
  return done;
}

bool interface::read(const packet_handler& take) {
  // The pod's packets are handled one at a time, on the loop.
  static frame received;
  const auto size = recv(socket_.descriptor(), &received, sizeof received, 0);
  if (size < 0) return errno == EINVAL;  // for a packet that the header cannot describe
  if (std::cmp_less(size, frame_header_size)) return true;

  std::string_view bytes(received.packet.data(), static_cast<std::size_t>(size) - frame_header_size);
  std::string joined;
  if (net::is_fragment(bytes)) bytes = joined = fragments_.add(bytes, steady_now()).value_or("");
  const auto segment_size = net::segment_size_in(received.offload);
  const auto sent = net::parse_packet(bytes);
  if (sent && segment_size) take(*sent, *segment_size);
  return true;
}

void interface::write(const net::packet& packet, const net::flow& ends, std::uint16_t segment_size) const {
  static frame sent;
  if (!packet.sender.is_v4()) return;
  const auto copy = std::span(sent.packet).first(packet.whole.size());
  std::ranges::copy(packet.whole, copy.begin());
  if (ends != packet.ends) net::translate(copy, packet, ends);
  sent.offload = net::finish_for_kernel(copy, packet, segment_size, sizeof sent.link);
  std::ranges::copy(pods_mac, std::begin(sent.link.ether_dhost));
  std::ranges::copy(runners_mac, std::begin(sent.link.ether_shost));
  sent.link.ether_type = htons(ETHERTYPE_IP);
  send(socket_.descriptor(), &sent, frame_header_size + copy.size(), 0);
}

}  // namespace interlink::cluster
