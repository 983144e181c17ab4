#pragma once

#include "daemon/jobs/state/job_ad.hpp"
#include "daemon/jobs/state/record.hpp"

/// What a job's ad means for a pod that has no result, and for the job itself.
namespace interlink::jobs {

/// The failure that the ad amounts to, unless the journal has a result that has yet to be read.
std::optional<failure> verdict_on(const record& pod, const job_ad& job, timestamp now);
/// The failure of a pod that is not running, if it has waited past its deadline or the queue timeout.
std::optional<failure> expiry(const record& pod, timestamp now);

/// The whole job was killed for its memory, as a cgroup or a machine's policy does it.
bool held_for_memory(const job_ad& job);
/// The job is on hold because a URL could not be fetched, for a cause that may pass.
bool should_fetch_input_again(const record& pod, const job_ad& job);
/// When either kind of job is to run again: the kubelet's back-off, by the number of holds.
timestamp release_time(const job_ad& job);

enum class removal : std::uint8_t {
  plain,
  if_spooling,  // only if it is still on the spooling hold when the schedd comes to it
  forced,       // takes a job that is already removed out of the queue, and cuts its grace period short
};

/// The next step in getting rid of a job; nothing while it is leaving by itself. It is forced out when it has been
/// stopping for `timeout_seconds` seconds.
std::optional<removal> next_removal(const job_ad& job, std::int64_t timeout_seconds, timestamp now);
/// The same for a job that its pod does not want.
std::optional<removal> next_removal_of_unwanted(const job_ad& job, timestamp now);
/// Whether a job of which the data directory knows nothing may be somebody's work, or hold its result.
bool is_worth_recovering(const job_ad& job);

}  // namespace interlink::jobs
