#pragma once

#include "daemon/jobs/state/job_ad.hpp"
#include "daemon/jobs/state/record.hpp"

/// Pods whose job this daemon has no plan for: the Python plugin submitted it, or the data directory has lost it.
/// Such a pod gets an ordinary record with one container, which stands for the whole job.
namespace interlink::jobs {

[[nodiscard]] inline bool is_adopted(const record& pod) { return !pod.spec.adopted_from.empty() || pod.spec.recovered; }

// These are all the ways in which such a pod differs. Other code asks for the one that it depends on.

/// Whether the pod's state and logs come from its runner's journal. If not, its state comes from `snapshot_from_ad`.
[[nodiscard]] inline bool has_journal(const record& pod) { return !is_adopted(pod); }
/// Whether the record has the pod's real containers, its resources, and the way that its job was submitted.
[[nodiscard]] inline bool has_whole_spec(const record& pod) { return !is_adopted(pod); }
/// Whether the daemon may release the job, replace it, and take its output. It may remove any job whose pod is deleted.
[[nodiscard]] inline bool manages_job(const record& pod) { return !is_adopted(pod); }

/// Fills in what the record of an adopted job lacks, and leaves any other as it is. It is also the migration of the
/// adopted records that earlier releases stored, and may be applied any number of times.
record complete_adopted_record(record pod);
/// The snapshot that a runner would have written for that container. It is empty while the job waits.
journal::snapshot snapshot_from_ad(const job_ad& job, timestamp now);

}  // namespace interlink::jobs
