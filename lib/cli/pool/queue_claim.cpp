#include "cli/pool/queue_claim.hpp"

#include <algorithm>

#include "cli/pool/manifests.hpp"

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

result<std::vector<ephemeral_submit_pod>> find_ephemeral_submit_pods(std::string_view listing) {
  const auto is_claim = [](const field& volume) { return static_cast<bool>(volume["persistentVolumeClaim"]); };
  const auto is_queue_claim = [&](const field& volume) { return volume["name"].text() == "queue" && is_claim(volume); };
  const auto list = parse_json(listing);
  if (!list) return fail("kubectl did not print JSON");
  return try_parse([&] {
    std::vector<ephemeral_submit_pod> found;
    for (const auto& pod : field(*list, "")["items"].items()) {
      const auto metadata = pod["metadata"];
      const auto phase = pod["status"]["phase"].text();
      const bool has_no_queue = phase == "Pending" || phase == "Succeeded" || phase == "Failed";
      if (has_no_queue || metadata["deletionTimestamp"]) continue;
      if (std::ranges::any_of(pod["spec"]["volumes"].items(), is_queue_claim)) continue;
      found.push_back({metadata["name"].required_text(), metadata["labels"][revision_label].text()});
    }
    return found;
  });
}

}  // namespace interlink::pool
