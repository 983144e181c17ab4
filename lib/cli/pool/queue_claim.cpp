#include "cli/pool/queue_claim.hpp"

namespace interlink::pool {

std::string queue_claim_name(const spec& pool) { return pool.name + "-queue"; }

std::string explain_unbound_claim(const spec& pool, const json::value& claim) {
  const auto subject = "the queue's claim " + queue_claim_name(pool);
  if (claim.is_null()) return subject + " does not exist";

  const field object(claim, "");
  const auto phase = try_parse([&] { return object["status"]["phase"].text(); }).value_or("");
  const auto storage_class = try_parse([&] { return object["spec"]["storageClassName"].text(); }).value_or("");
  if (phase == "Bound") return {};
  if (phase == "Lost") return subject + " has lost its volume";
  if (storage_class.empty()) {
    return subject +
           " is unbound, and the cluster has no default StorageClass: set Queue.StorageClass, or give "
           "--ephemeral-queue";
  }
  return cat(subject, " waits for a volume of the StorageClass ", one_line(storage_class),
             ": see kubectl describe pvc ", queue_claim_name(pool));
}

}  // namespace interlink::pool
