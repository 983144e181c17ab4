#pragma once

#include <array>
#include <optional>

#include "common/util/json.hpp"

namespace interlink::pool {

inline constexpr int max_size = 10000;
/// Leaves room for what Kubernetes appends in the names and labels of the pods.
inline constexpr std::size_t max_name_length = 40;

/// What the pods of one kind of node are made of.
struct role {
  std::string name;  // manager, submit or execute
  std::string image;
  std::string pull_secret;
  string_map requests;
  string_map limits;
  string_map environment;
  std::string environment_secret;
  std::string working_directory;
  std::string init;               // shell, run before HTCondor starts
  json::object security_context;  // the container's, as in a Pod; empty for the default
};

/// The claim on which the schedd keeps its queue and its spool.
struct queue_claim {
  std::string size = "10Gi";
  std::string storage_class;  // empty for the cluster's default
};

/// A pool on Kubernetes. docs/how-to/run-a-pool-on-kubernetes.md describes each key.
struct spec {
  std::string name;
  std::string namespace_name;  // the namespace; empty for kubectl's
  int size = 1;
  bool stateful = false;  // StatefulSets in place of a JobSet
  int deadline_seconds = 0;
  std::optional<queue_claim> queue;  // nothing: the queue goes with the submit pod
  std::array<role, 3> roles;         // manager, submit, execute

  [[nodiscard]] const role& submit_role() const { return roles[1]; }
  [[nodiscard]] int count_of(const role& node_role) const { return node_role.name == "execute" ? size : 1; }
  [[nodiscard]] bool mounts_queue(const role& node_role) const { return queue && node_role.name == "submit"; }
};

/// What the command line says, as it was typed. Each one that is set overrides the file.
struct spec_flags {
  std::optional<std::string> name;
  std::optional<std::string> size;
  std::optional<std::string> namespace_name;
  std::optional<std::string> image;
  std::optional<std::string> workload;
  bool ephemeral_queue = false;
};

/// A failure names the flag, or the file, line and key.
result<spec> parse_spec(std::string_view yaml, std::string_view file, const spec_flags& flags = {});

/// The manager's host name within the pool's namespace.
std::string collector_host(const spec& pool);
std::string schedd_name(const spec& pool);

}  // namespace interlink::pool
