#pragma once

#include "daemon/jobs/state/job_ad.hpp"
#include "daemon/jobs/state/record.hpp"

/// Pods whose job this daemon has no plan for: the Python plugin submitted it, or the data directory has lost it.
/// Such a pod gets an ordinary record with one container, which stands for the whole job.
namespace interlink::jobs {

/// Fills in what the record of an adopted job lacks, and leaves any other as it is. It is also the migration of the
/// adopted records that earlier releases stored, and may be applied any number of times.
record complete_adopted_record(record pod);
/// The snapshot that a runner would have written for that container. It is empty while the job waits.
journal::snapshot snapshot_from_ad(const job_ad& job, timestamp now);

}  // namespace interlink::jobs
