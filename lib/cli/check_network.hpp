#pragma once

#include "daemon/htcondor/tools/client.hpp"

/// The checks of Network.PodCIDR. A failure's first line says what is wrong, and its second what to do. One of the kind
/// `fault::unavailable` means that the check could not tell.
namespace interlink::cli {

/// Against the nodes, the ServiceCIDRs, other pools, and this machine.
task<result<std::string>> check_range_in_cluster(const config::settings* config);
/// Against the execute machines, as the collector lists them.
task<result<std::string>> check_range_in_pool(const config::settings* config, condor::client* tools);
/// Asks the running daemon which nodes lack an agent.
task<result<std::string>> check_agents(const config::settings* config);

}  // namespace interlink::cli
