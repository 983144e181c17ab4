#pragma once

#include "common/io/stream.hpp"
#include "runner/htcondor/job.hpp"

/// HTCondor's channel between a job and its ad in the queue. A failure is `fault::forbidden` where the site has
/// switched it off, and `fault::unavailable` where it may pass, as when the access point is away.
namespace interlink::runner {

/// A connection to the starter.
task<result<io::stream>> connect_chirp();
/// The same, once it is known to reach the job's ad. `fault::forbidden` also for a pod that has no use for one.
/// The starter answers only once it has moved the job into its cgroup, so nothing is to be started before this.
task<result<io::stream>> connect_chirp_if_needed(const job* self);
/// Connects, and sets `started_attribute`. Waits for the access point if that is away.
task<result<io::stream>> mark_as_started();
/// `value` needs no escaping.
task<result<>> set_job_attribute(io::stream starter, std::string name, std::string value);
/// The string's value; UNDEFINED if there is no such attribute.
task<result<std::string>> get_job_attribute(io::stream starter, std::string name);

}  // namespace interlink::runner
