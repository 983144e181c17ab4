#include "agent/device.hpp"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <array>
#include <cstring>

#include "common/net/forwarding.hpp"
#include "common/netlink/configurator.hpp"
#include "common/util/bytes.hpp"

namespace interlink::agent {
namespace {

/// The most that a TUN device allows, and what a pool's pod has. So the kernel splits no datagram on its way there.
constexpr std::uint32_t device_mtu = 65535;

/// Zeroes stand for what `bytes` lacks.
template <class Plain>
Plain plain_from(std::string_view bytes) {
  Plain value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

std::string interface_name(std::uint32_t index) {
  std::array<char, IF_NAMESIZE> name{};
  return if_indextoname(index, name.data()) == nullptr ? "" : name.data();
}

/// From the body of an RTM_NEWROUTE. Nothing for another table than the main one.
std::optional<machine_route> read_route(std::string_view body) {
  const auto header = plain_from<rtmsg>(take_front(body, sizeof(rtmsg)));
  if (header.rtm_family != AF_INET || header.rtm_table != RT_TABLE_MAIN) return std::nullopt;
  machine_route route{.range = {.prefix = header.rtm_dst_len}};
  for (auto next = plain_from<rtattr>(body); next.rta_len >= sizeof next; next = plain_from<rtattr>(body)) {
    auto value = take_front(body, RTA_ALIGN(next.rta_len)).substr(0, next.rta_len);
    take_front(value, sizeof next);
    if (next.rta_type == RTA_DST) route.range.first = read_big_endian(value);
    if (next.rta_type == RTA_GATEWAY) route.gateway = read_big_endian(value);
    if (next.rta_type == RTA_PREFSRC) route.source = read_big_endian(value);
    if (next.rta_type == RTA_OIF) route.interface = interface_name(plain_from<std::uint32_t>(value));
  }
  return route;
}

/// Makes the device if there is none. Unless it is made persistent, it then goes when the file is closed.
result<io::file> attach_to(const std::string& name) {
  auto device = io::open("/dev/net/tun", O_RDWR | O_NONBLOCK);
  if (!device) return fail(cat(device.error().message, "; the agent needs that device of its node"));
  ifreq request{};
  name.copy(std::data(request.ifr_name), IF_NAMESIZE - 1);
  request.ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR;
  if (ioctl(device->get(), TUNSETIFF, &request) == 0) return device;
  if (errno == EBUSY) return fail(cat("another agent has the device ", name), fault::conflict);
  if (errno == EPERM) return fail(cat("cannot make the device ", name, " without the capability NET_ADMIN"));
  return io::system_failure("make the device", name);
}

result<> set_persistent(const io::file& device, const std::string& name, bool is_persistent) {
  if (ioctl(device.get(), TUNSETPERSIST, is_persistent ? 1UL : 0UL) != 0) return io::system_failure("change", name);
  return {};
}

result<> configure_device(const machine_route& route) {
  return netlink::configure([&](netlink::configurator& ip) {
    const auto* const name = route.interface.c_str();
    const auto source = net::address_from_number(route.source);
    ip.set_number(name, IFLA_MTU, device_mtu);
    // A masquerade takes the address of the device that a packet leaves by.
    ip.add_address(name, source);
    ip.bring_up(name);
    ip.add_route({.range = route.range, .interface = route.interface, .source = source});
  });
}

}  // namespace

result<std::vector<machine_route>> read_routes() {
  const auto kernel = netlink::socket::open(NETLINK_ROUTE);
  if (!kernel) return std::unexpected(kernel.error());
  std::vector<machine_route> routes;
  const auto on_entry = [&routes](std::string_view body) {
    if (auto route = read_route(body)) routes.push_back(std::move(*route));
  };
  const int error_number = kernel->dump(RTM_GETROUTE, netlink::raw_bytes(rtmsg{.rtm_family = AF_INET}), on_entry);
  if (error_number != 0) return io::system_failure("read", "the routes", error_number);
  return routes;
}

result<io::file> open_device(const machine_route& route) {
  const bool is_new = if_nametoindex(route.interface.c_str()) == 0;
  auto device = attach_to(route.interface);
  if (!device) return device;
  const int header_size = sizeof(net::offload_header);
  const bool has_offloads = ioctl(device->get(), TUNSETVNETHDRSZ, &header_size) == 0 &&
                            ioctl(device->get(), TUNSETOFFLOAD, 0UL | TUN_F_CSUM | TUN_F_TSO4) == 0;
  if (!has_offloads) return io::system_failure("set the offloads of", route.interface);

  auto done = is_new ? configure_device(route) : result<>();
  // Last, so that no device is left half made.
  if (done) done = set_persistent(*device, route.interface, true);
  if (!done) return std::unexpected(done.error());
  return device;
}

result<> remove_device(const std::string& name) {
  if (if_nametoindex(name.c_str()) == 0) return {};
  return attach_to(name).and_then([&](const io::file& device) { return set_persistent(device, name, false); });
}

}  // namespace interlink::agent
