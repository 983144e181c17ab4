#pragma once

#include "cli/pool/spec.hpp"

/// The PersistentVolumeClaim on which the schedd keeps its queue, so that jobs outlive the submit pod.
namespace interlink::pool {

std::string queue_claim_name(const spec& pool);
/// Why the submit pod cannot have the claim, an object from the cluster or null; empty if it is bound.
std::string explain_unbound_claim(const spec& pool, const json::value& claim);

/// A submit pod that has started without the claim. Its jobs are lost when it is replaced.
struct ephemeral_submit_pod {
  std::string name;
  std::string revision;
};

/// Those in `listing`, which is kubectl's JSON for the pool's submit pods.
result<std::vector<ephemeral_submit_pod>> find_ephemeral_submit_pods(std::string_view listing);

}  // namespace interlink::pool
