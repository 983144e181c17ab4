#pragma once

#include <boost/describe/class.hpp>
#include <optional>

#include "common/util/json.hpp"

/// A pod's security settings: those that a container without privilege can keep, and words for the rest.
namespace interlink::kube {

/// A container's own settings, over the pod's.
struct security_context {
  std::optional<std::uint32_t> user;
  std::optional<std::uint32_t> group;
  bool non_root = false;
  bool read_only_root = false;
  bool no_escalation = false;    // allowPrivilegeEscalation: false
  bool default_seccomp = false;  // the profile RuntimeDefault
  std::uint64_t dropped = 0;     // a bit for each capability that root is to do without, by the kernel's numbers
  bool operator==(const security_context&) const = default;
};
BOOST_DESCRIBE_STRUCT(security_context, (),
                      (user, group, non_root, read_only_root, no_escalation, default_seccomp, dropped))

/// The capabilities that root has in a container, as under containerd.
std::uint64_t usual_capabilities();

/// Throws `refusal`, also for a protection that no execute machine can give.
security_context read_security_context(const field& container, const field& pod);
/// A sentence for each setting of the pod or its containers that cannot be kept on any execute machine.
strings settings_not_kept(const field& pod_spec);

}  // namespace interlink::kube
