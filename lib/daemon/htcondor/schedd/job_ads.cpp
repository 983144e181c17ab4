#include "daemon/htcondor/schedd/job_ads.hpp"

#include <algorithm>

#include "daemon/htcondor/schedd/commands.hpp"
#include "daemon/planner/gang.hpp"

namespace interlink::schedd {
namespace {

jobs::remover remover_by(std::string_view reason) {
  if (reason.contains(our_removal)) return jobs::remover::daemon;
  if (reason.contains(staging_removal)) return jobs::remover::failed_spooling;
  return jobs::remover::someone_else;
}

/// The schedd copies the machine's attributes from the ad that it got when it claimed the slot.
claim_origin claim_origin_of(const condor::ad& ad) {
  const auto claimed = ad.number("MachineAttrEnteredCurrentState0");
  const auto queued = ad.number("QDate");
  const bool is_first_attempt = ad.number("NumShadowStarts") == 1;
  if (!is_first_attempt || !claimed || !queued || ad.text("MachineAttrState0") != "Claimed")
    return claim_origin::unknown;
  return *claimed < *queued ? claim_origin::kept : claim_origin::negotiated;
}

}  // namespace

strings job_attributes() {
  return split(
      "ClusterId ProcId GlobalJobId InterlinkInstance InterlinkPodUID InterlinkStarted "
      "InterlinkPodName InterlinkNamespace InterlinkNode InterlinkResizedCpus InterlinkResizedMemory "
      "InterlinkNotBefore InterlinkState JobStatus NumShadowStarts RemoteHost StageInFinish RoutedToJobId "
      "RoutedFromJobId "
      "TransferringInput HoldReasonCode HoldReasonSubCode NumHolds HoldReason VacateReason RemoveReason ExitCode "
      "ExitSignal ExitBySignal QDate CompletionDate JobCurrentStartDate EnteredCurrentStatus "
      "User MachineAttrState0 MachineAttrEnteredCurrentState0",
      " ");
}

listed_job read_job(const condor::ad& ad, std::string_view instance) {
  const auto count = [&](std::string_view name, int maximum = INT32_MAX) {
    return static_cast<int>(std::clamp<std::int64_t>(ad.number(name).value_or(0), 0, maximum));
  };
  const auto time = [&](std::string_view name) {
    return std::clamp<std::int64_t>(ad.number(name).value_or(0), 0, UINT32_MAX) * one_second;
  };
  const auto reason = [&](std::string_view name) { return one_line(config::without_signatures(ad.text(name)), 900); };
  jobs::job_ad job{.id = cat(count("ClusterId"), ".", count("ProcId")),
                   .status = static_cast<jobs::job_status>(count("JobStatus", 8) % 8),
                   .attempts = static_cast<std::uint32_t>(count("NumShadowStarts")),
                   .marked = !ad.text("InterlinkStarted").empty(),
                   .on_machine = !ad.text("RemoteHost").empty(),
                   .staged = count("StageInFinish") > 0,
                   .routed = !ad.text("RoutedToJobId").empty(),
                   .copy_of = ad.text("RoutedFromJobId"),
                   .transferring_input = ad.flag("TransferringInput"),
                   .has_completed = count("JobStatus") == 4 || time("CompletionDate") > 0,
                   .hold_code = count("HoldReasonCode"),
                   .hold_subcode = count("HoldReasonSubCode"),
                   .holds = count("NumHolds"),
                   .hold_reason = reason("HoldReason"),
                   .vacate_reason = reason("VacateReason"),
                   .remove_reason = reason("RemoveReason"),
                   .queued = time("QDate"),
                   .started = time("JobCurrentStartDate"),
                   .entered = time("EnteredCurrentStatus"),
                   .state_attribute = ad.text(journal::state_attribute)};
  if (ad.number("InterlinkResizedCpus"))
    job.resized_to = {count("InterlinkResizedCpus"), count("InterlinkResizedMemory")};
  job.not_before = time(plan::not_before_attribute);
  job.removed_by = remover_by(job.remove_reason);
  if (ad.flag("ExitBySignal")) {
    job.exit_signal = count("ExitSignal", 127);
  } else if (ad.number("ExitCode")) {
    job.exit_code = count("ExitCode", 255);
  }
  const bool is_ours = ad.text("InterlinkInstance") == instance;
  return {.uid = is_ours ? ad.text("InterlinkPodUID") : "",
          .global_id = ad.text("GlobalJobId"),
          .ad = std::move(job),
          .pod_name = ad.text("InterlinkPodName"),
          .pod_namespace = ad.text("InterlinkNamespace"),
          .node = ad.text("InterlinkNode"),
          .user = ad.text("User"),
          .claim = claim_origin_of(ad)};
}

}  // namespace interlink::schedd
