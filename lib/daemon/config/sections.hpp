#pragma once

#include "daemon/config/entry.hpp"
#include "daemon/config/settings.hpp"

/// The readers of the config file's larger parts. Each takes the file's root, and throws `validation_error`.
namespace interlink::config {

/// Taints, ClusterResourcesScript, Capacity, Node and Inventory.
void read_node_sections(const entry& root, settings& config);
/// Job, Flavors, DefaultFlavor and Policy.
void read_job_sections(const entry& root, settings& config);
void read_access_points(const entry& root, settings& config);
/// Kubernetes and Link.
void read_cluster_sections(const entry& root, settings& config);
/// Network. It depends on Policy.
void read_network_section(const entry& root, settings& config);

/// An IP address to listen on.
std::string read_address(const entry& source, std::string_view fallback = {});
/// A path on the execute machines, where no working directory could give a relative one a meaning. Empty if absent.
std::string read_remote_path(const entry& source);
/// A line that is to become a ClassAd string in a submit file.
std::string read_submit_text(const entry& source);
/// Warns of an amount so small that its unit must be missing, as in 4096, or wrong, as in 512m.
std::optional<k8s::quantity> read_memory(const entry& source);

}  // namespace interlink::config
