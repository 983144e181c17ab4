#pragma once

#include "cli/pool/spec.hpp"

/// The PersistentVolumeClaim on which the schedd keeps its queue, so that jobs outlive the submit pod.
namespace interlink::pool {

std::string queue_claim_name(const spec& pool);
/// Why the submit pod cannot have the claim, an object from the cluster or null; empty if it is bound.
std::string explain_unbound_claim(const spec& pool, const json::value& claim);

}  // namespace interlink::pool
