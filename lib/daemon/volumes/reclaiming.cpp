#include "daemon/volumes/reclaiming.hpp"

#include <algorithm>

#include "daemon/planner/persistent_volumes.hpp"
#include "daemon/volumes/provisioning.hpp"

namespace interlink::volumes {

std::optional<made_volume> read_made_volume(const field& persistent_volume, std::string_view node) {
  const auto metadata = persistent_volume["metadata"];
  const auto spec = persistent_volume["spec"];
  const auto source = spec["csi"];
  const bool is_ours =
      source["driver"].text() == plan::shared_folder_driver && source["volumeAttributes"]["node"].text() == node;
  if (!is_ours) return std::nullopt;
  const auto phase = persistent_volume["status"]["phase"].text();
  const auto claim = spec["claimRef"];
  const bool names_a_claim = !claim["uid"].text().empty();
  return made_volume{.uid = metadata["uid"].required_text(),
                     .name = metadata["name"].required_text(),
                     .version = metadata["resourceVersion"].text(),
                     .folder = source["volumeHandle"].text(),
                     .claim_uid = claim["uid"].text(),
                     .claim_namespace = claim["namespace"].text(),
                     .is_released = names_a_claim && phase == "Released",
                     .is_bound = names_a_claim && phase != "Released" && phase != "Failed",
                     .retains = spec["persistentVolumeReclaimPolicy"].text() != "Delete",
                     .is_being_deleted = static_cast<bool>(metadata["deletionTimestamp"]),
                     .has_finalizer = std::ranges::contains(metadata["finalizers"].texts(), removal_finalizer)};
}

bool has_claim_on(const field& claims, const made_volume& volume) {
  if (claims["kind"].text() != "PersistentVolumeClaimList") claims["kind"].refuse("is not that of a list of claims");
  return std::ranges::any_of(claims["items"].items(), [&volume](const field& claim) {
    return claim["metadata"]["uid"].text() == volume.claim_uid || claim["spec"]["volumeName"].text() == volume.name;
  });
}

bool asks_for_removal(const made_volume& volume) { return volume.is_released && !volume.retains; }

bool asks_only_for_release(const made_volume& volume) {
  const bool keeps_its_folder = volume.retains || (!volume.is_released && !volume.is_bound);
  return volume.is_being_deleted && volume.has_finalizer && keeps_its_folder;
}

json::object patch_without_finalizer(std::string_view version) {
  json::object metadata{{"resourceVersion", version}};
  metadata["$deleteFromPrimitiveList/finalizers"].emplace_array().emplace_back(removal_finalizer);
  return {{"metadata", std::move(metadata)}};
}

reclaim_step next_reclaim_step(const made_volume& volume, const reclaim_facts& facts) {
  if (!asks_for_removal(volume)) {
    if (facts.removal != job_stage::none) return reclaim_step::cancel_removal;
    return asks_only_for_release(volume) ? reclaim_step::drop_finalizer : reclaim_step::wait;
  }
  switch (facts.removal) {
    case job_stage::none:
      return facts.claim_is_gone && facts.folder_is_unused ? reclaim_step::start_removal : reclaim_step::wait;
    case job_stage::under_way: return reclaim_step::wait;
    case job_stage::failed: return reclaim_step::report_failure;
    case job_stage::succeeded: break;
  }
  if (!volume.is_being_deleted) return reclaim_step::delete_volume;
  return volume.has_finalizer ? reclaim_step::drop_finalizer : reclaim_step::wait;
}

}  // namespace interlink::volumes
