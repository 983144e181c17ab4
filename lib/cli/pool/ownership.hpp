#pragma once

#include "cli/pool/spec.hpp"

/// What `ensure` decides from the objects that it wants and those that the cluster has. Null stands for no object.
namespace interlink::pool {

/// As kubectl names it, such as configmap/demo or jobset.jobset.x-k8s.io/demo.
std::string reference_to(const json::value& object);
bool belongs_to(const spec& pool, const json::value& object);
/// The value of ownerReferences for what is to be deleted along with `owner`, an object from the cluster.
json::array owned_by(const json::value& owner);
/// Why `ensure` must leave an object of the cluster alone, if it must.
std::optional<std::string> conflict_with(const spec& pool, const json::value& existing);
/// "created", "updated" or "unchanged". What controllers write does not count.
std::string_view describe_change(const json::value& before, const json::value& after);
/// Why a JobSet will start no more pods, if it will not.
std::optional<std::string> terminal_condition(const json::value& workload);

}  // namespace interlink::pool
