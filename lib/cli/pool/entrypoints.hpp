#pragma once

#include "cli/pool/spec.hpp"

namespace interlink::pool {

/// Where a node's container has the ConfigMap, its part of the Secret, and HTCondor's own files.
inline constexpr std::string_view entrypoints_directory = "/pool/entrypoints";
inline constexpr std::string_view credentials_directory = "/pool/credentials";
inline constexpr std::string_view state_directory = "/pool/state";
/// Where the submit node has the queue's claim.
inline constexpr std::string_view queue_directory = "/pool/queue";
inline constexpr int condor_port = 9618;

/// The shell script that starts the role; with the argument `ready` it tells whether the collector knows the node.
/// Of the spec it holds only the pool's name, numbers and switches, and nothing that changes with the pool's size.
std::string entrypoint(const spec& pool, const role& node_role);

}  // namespace interlink::pool
