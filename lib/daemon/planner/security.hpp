#pragma once

#include "common/k8s/security_context.hpp"
#include "common/util/json.hpp"

/// A pod's security settings: those that a container without privilege can keep, and notices for the rest.
namespace interlink::k8s {

/// Throws `validation_error`, also for a protection that no execute machine can give.
security_context read_security_context(const field& container, const field& pod);
std::optional<std::uint32_t> read_fs_group(const field& pod_spec);
/// Whether a kubelet would give the pod's tokens to a user or a group, and so close them to others.
bool has_owner_for_tokens(const field& pod_spec);
/// A sentence for each setting of the pod or its containers that cannot be kept on any execute machine.
strings settings_not_kept(const field& pod_spec);

}  // namespace interlink::k8s
