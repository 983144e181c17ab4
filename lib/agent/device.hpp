#pragma once

#include "agent/routing.hpp"
#include "common/io/files.hpp"

/// The agent's TUN devices and their routes. All of it needs CAP_NET_ADMIN.
///
/// A device is persistent. While no agent has it open, its route stays and the kernel drops what takes it, so that
/// packets for a pool neither leave by the default route nor draw an ICMP error.
namespace interlink::agent {

result<std::vector<machine_route>> read_routes();

/// Opens the route's device. If there is none, makes it, with that route and its source as its address.
/// Each packet of the file has a `net::offload_header` before it.
result<io::file> open_device(const machine_route& route);

/// With its route. Fails with `fault::conflict` while a process has it open, be it this one.
result<> remove_device(const std::string& name);

}  // namespace interlink::agent
