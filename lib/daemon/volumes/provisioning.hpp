#pragma once

#include "daemon/config/settings.hpp"

/// Which claims get a PersistentVolume from this daemon, and what that says. No IO. The readers throw
/// `validation_error`.
namespace interlink::volumes {

inline constexpr std::string_view provisioner_name = "htcondor-job.vk.io/shared-folder";
/// Each PersistentVolume has the name of the node that made it in this label.
inline constexpr std::string_view node_label = "htcondor-job.vk.io/provisioned-by";
/// Keeps a PersistentVolume until its folder has gone, also if it is deleted before its claim.
inline constexpr std::string_view removal_finalizer = "htcondor-job.vk.io/remove-folder";

/// A claim that Kubernetes has left to this provisioner.
struct pending_claim {
  std::string uid;
  std::string name;
  std::string namespace_name;
  std::string class_name;
  std::string selected_node;  // the scheduler's choice, with WaitForFirstConsumer
  std::string size;
  strings access_modes;
  std::string unsupported_field;  // one that the claim has, if any

  [[nodiscard]] std::string volume_name() const { return "pvc-" + uid; }
};

/// Nothing for any other claim.
std::optional<pending_claim> read_pending_claim(const field& claim);

/// A StorageClass, as far as it bears on this node.
struct storage_class {
  std::string uid;
  bool names_this_provisioner = false;
  bool allows_this_node = true;  // by allowedTopologies
  bool waits_for_consumer = false;
  bool retains = false;
  std::string unsupported_field;
};

storage_class read_storage_class(const field& object, const string_map& node_labels);

/// Whether the claim may be this daemon's, before its class has been read.
bool may_provision(const pending_claim& claim, const config::settings& config);
/// Whether it is. Fails if it is and cannot be served.
result<bool> should_provision(const pending_claim& claim, const storage_class& of_class);

/// The PersistentVolume for a claim, below the directory `root` that has the file `marker`.
json::object volume_for(const pending_claim& claim, const storage_class& of_class, std::string_view node,
                        std::string_view root, std::string_view marker);

}  // namespace interlink::volumes
