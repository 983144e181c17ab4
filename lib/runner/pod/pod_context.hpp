#pragma once

#include <map>

#include "common/io/task_group.hpp"
#include "runner/apptainer/image_store.hpp"
#include "runner/htcondor/job_ad_sync.hpp"
#include "runner/htcondor/journal_writer.hpp"
#include "runner/lifecycle/launch_mode.hpp"
#include "runner/lifecycle/pod_updates.hpp"
#include "runner/pod/pod_sandbox.hpp"

namespace interlink::runner {

/// For a task without which the pod would hang. An exception in it ends the runner, and so the job.
inline constexpr io::restart_policy never_restarted{.max_failures = 1};

/// What all runs of a pod's containers share.
struct pod_context {
  /// `starter` may be a closed stream.
  pod_context(job& own_job, io::file streamed, io::stream starter)
      : self(&own_job),
        updates(own_job.plan, {.slot_cpus = own_job.slot_cpus, .slot_memory_mib = own_job.slot_memory_mib},
                own_job.address),
        journal(own_job, std::move(streamed)),
        job_ad(own_job, std::move(starter)),
        images(own_job) {}

  const job* self;
  lifecycle::pod_updates updates;
  journal_writer journal;
  job_ad_sync job_ad;
  image_store images;
  pod_sandbox sandbox;
  std::string runtime;                                          // Apptainer's path
  std::map<std::string, lifecycle::launch_mode> working_modes;  // by image
  /// Those of the running containers, by name. Null for a container that has none of its own.
  std::map<std::string, std::shared_ptr<const io::file>> pid_namespaces;
  std::uint64_t cgroups_made = 0;  // so that none has the name of one that is still being removed
  bool has_started_any = false;    // a container may have run, so the job must not move to another machine
  /// The tasks of the runs. A run ends on the loop and its pull may outlast it, so it cannot own them: each of them
  /// holds a shared pointer to what it uses.
  io::task_group run_tasks;
};

}  // namespace interlink::runner
