#pragma once

#include "cli/pool/spec.hpp"

namespace interlink::pool {

/// On every object and pod of a pool, with the pool's name.
inline constexpr std::string_view pool_label = "htcondor.vk.io/pool";
inline constexpr std::string_view role_label = "htcondor.vk.io/role";
inline constexpr std::string_view revision_label = "htcondor.vk.io/revision";

/// The ConfigMap, the Service, the queue's claim, and then the JobSet or the three StatefulSets.
std::vector<json::object> manifests(const spec& pool);
json::object secret_manifest(const spec& pool, const string_map& credentials);
/// Changes whenever the role's pods have to start afresh, which a new size does not ask for.
std::string revision(const spec& pool, const role& node_role);

}  // namespace interlink::pool
