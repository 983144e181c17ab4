#pragma once

#include <functional>

#include "common/io/files.hpp"
#include "common/netlink/configurator.hpp"
#include "runner/gateway/addresses.hpp"

/// All of this needs the privilege of the pod's user namespace.
namespace interlink::gateway {

inline constexpr const char* pod_interface = "eth0";
inline constexpr const char* gateway_interface = "gw0";
/// The most that a veth allows. No IPv4 datagram is then fragmented, and TCP moves as much at a time as on a loopback.
inline constexpr std::uint32_t link_mtu = 65535;

/// Both ends of the veth have this address. Without ARP, an interface sends to its own.
inline constexpr netlink::mac_address link_mac{0x02, 0x77, 0, 0, 0, 1};

/// In the gateway's namespace, only sockets with this mark have a route to the pod. So the kernel's own answers to
/// packets that no socket wants, such as a reset, go nowhere.
inline constexpr int gateway_mark = 1;

/// Calls `work` on a thread that has joined the namespace, and waits for it. Sockets that it makes stay there, and
/// /proc/sys/net is that namespace's.
result<> run_in_network(const io::file& network, const std::function<result<>()>& work);

result<> write_sysctl(const std::string& path, std::string_view value);
/// In this thread's namespace, which has copied the setting from the machine.
result<> switch_off_reverse_path_filter(strings interfaces);

/// A network namespace with a loopback.
result<io::file> make_pod_network();

/// Gives the pod its eth0 and default routes, and returns the namespace at the other end.
result<io::file> make_gateway_network(const io::file& pod_network, const address_plan& addresses);

}  // namespace interlink::gateway
