#pragma once

#include "daemon/jobs/state/job_ad.hpp"
#include "daemon/jobs/state/record.hpp"

/// What the runner's snapshots mean for a pod.
namespace interlink::jobs {

/// Whether the runner has reported how each container ended.
bool containers_have_ended(const record& pod);
/// Whether they all did so with 0. Sidecars do not count.
bool containers_have_succeeded(const record& pod);
/// Whether they have, and the output that the pod stages out is not known to have arrived.
bool awaits_delivery(const record& pod);
/// Whether the pod's result is known. It never changes after that.
bool has_result(const record& pod);
/// Does nothing if the pod has a result already.
void fail_pod(record& pod, failure why);
failure eviction(const record& pod, timestamp now);
failure lost_output(std::string_view cause, timestamp now);

/// Takes in the snapshots that are not out of date, oldest first. Returns whether anything changed.
bool apply_snapshots(record& pod, std::span<const journal::snapshot> snapshots, timestamp now);
/// Ends each container that the journal leaves open, for a job whose runner has exited with 0.
void apply_success_from_ad(record& pod, const job_ad& job, timestamp now);

}  // namespace interlink::jobs
