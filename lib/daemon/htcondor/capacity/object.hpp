#pragma once

#include "daemon/htcondor/capacity/capacity.hpp"
#include "daemon/htcondor/capacity/conditions.hpp"

/// The Kubernetes Node that stands for the pool. Pure functions.
namespace interlink::capacity {

/// Node.InternalIP, else the address that the daemon listens on, else the machine's first that is not loopback.
std::string internal_address(const config::settings& config, const strings& own_addresses);
/// A label for each GPU model, fabric and storage class that some machine has, up to a bound.
string_map hardware_labels(const snapshot& pool);
/// The Node's JSON. The quotas are applied here, and figures that `content` lacks get defaults.
std::string node_object(const config::settings& config, const report& content, const std::string& address,
                        std::span<const condition> conditions);

}  // namespace interlink::capacity
