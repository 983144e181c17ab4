#pragma once

#include <boost/describe/class.hpp>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace interlink::k8s {

/// A container's own settings, over the pod's.
struct security_context {
  std::optional<std::uint32_t> user;
  std::optional<std::uint32_t> group;
  bool non_root = false;
  bool read_only_root = false;
  bool no_escalation = false;         // allowPrivilegeEscalation: false
  bool default_seccomp = false;       // the profile RuntimeDefault
  std::uint64_t dropped = 0;          // a bit for each capability that root is to do without, by the kernel's numbers
  std::vector<std::uint32_t> groups;  // the pod's fsGroup and supplementalGroups
  bool strict_groups = false;         // supplementalGroupsPolicy: Strict, so the image's /etc/group adds none
  bool operator==(const security_context&) const = default;
};
BOOST_DESCRIBE_STRUCT(security_context, (),
                      (user, group, non_root, read_only_root, no_escalation, default_seccomp, dropped, groups,
                       strict_groups))

/// The capabilities that root has in a container, as under containerd.
std::uint64_t usual_capabilities();
/// The bit of a capability such as NET_RAW or CAP_NET_RAW; 0 for one that is not among the usual ones.
std::uint64_t capability_bit(std::string_view name);

}  // namespace interlink::k8s
