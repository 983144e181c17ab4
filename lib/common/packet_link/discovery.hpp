#pragma once

#include <string_view>

/// How an agent finds the daemons: by these on their Nodes.
namespace interlink::packet_link {

/// Its value is "true". An agent sends its token to where such a Node says, so it is a label that no kubelet may set.
inline constexpr std::string_view pool_label = "htcondor.node-restriction.kubernetes.io/pod-network";
/// JSON with the range, the link's URL and what to trust there.
inline constexpr std::string_view pool_annotation = "htcondor-job.vk.io/pod-network";

}  // namespace interlink::packet_link
