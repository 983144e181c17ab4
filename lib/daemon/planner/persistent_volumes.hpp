#pragma once

#include "common/plan/plan.hpp"
#include "daemon/config/settings.hpp"

/// From a pod's claim to its PersistentVolume. The readers throw `validation_error`.
namespace interlink::plan {

/// The member of a request that has, by the name of a pod's volume, the PersistentVolume that its claim is bound to.
/// Only the node may set it.
inline constexpr std::string_view persistent_volumes_key = "persistentVolumes";
/// The CSI driver in the PersistentVolumes that the daemon makes. No kubelet has it, so no other node mounts one.
inline constexpr std::string_view shared_folder_driver = "shared-folder.htcondor-job.vk.io";
inline constexpr std::string_view marker_prefix = ".interlink-";

/// The entry of Policy.Claims for the pod's own namespace, or else the one for every namespace.
std::optional<std::string> claim_path(const string_map& claims, std::string_view pod_namespace, std::string_view claim);
/// The claim that one of the pod's volumes has to follow; empty if it has none, or Policy.Claims names it.
std::string claim_to_follow(const field& pod, const field& volume, const config::settings& config);

/// The name of the claim's PersistentVolume. `fault::not_found` means that the pod is to wait.
std::string bound_volume_of(const field& pod, const field& volume, const field& claim);
/// A claim can name any PersistentVolume, so this checks that the volume names the claim too.
void check_binding(const field& volume, const field& claim, const field& persistent_volume);
/// Whether its source, its mount options or its access modes say so.
bool asks_for_read_only(const field& persistent_volume);

std::string folder_name(std::string_view claim_namespace, std::string_view persistent_volume);
/// The folder of a PersistentVolume of `shared_folder_driver`. It is refused unless it is this node's, lies in its
/// class's directory, and has the name that follows from the volume's own and the namespace.
shared_folder read_shared_folder(const field& persistent_volume, std::string_view claim_namespace,
                                 const config::settings& config);

}  // namespace interlink::plan
