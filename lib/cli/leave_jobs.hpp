#pragma once

#include "daemon/htcondor/schedd/untagged_jobs.hpp"
#include "daemon/htcondor/tools/clients.hpp"
#include "daemon/jobs/state/record.hpp"
#include "daemon/jobs/state/verdict.hpp"

namespace interlink::cli {

/// The next step in removing a job for `leave`. One that is still stopping keeps its grace period, however long.
std::optional<jobs::removal> next_removal_to_leave(const jobs::job_ad& job, timestamp now);

/// Fails if the pod's job may be at a schedd to which these settings do not lead.
result<> check_schedd_of(const jobs::record& pod, const config::settings& config);

/// One daemon's jobs at all of its schedds, found by their attributes. It needs no daemon.
class daemon_jobs {
 public:
  /// `config` must outlive this. The tools run in `directory`, and `instance` needs no escaping.
  daemon_jobs(const config::settings& config, std::string directory, std::string instance);

  /// Also the jobs that the node's earlier data directories have submitted.
  void include_predecessors(const strings& instances);
  /// Also this pod's job, which may be the Python plugin's, or from before there were AccessPoints.
  result<> include(const jobs::record& pod);

  /// `fault::unavailable` if a schedd does not tell.
  task<result<std::size_t>> count();
  /// Removes those that there are. It succeeds only if every schedd has shown none, and is to be repeated until then.
  task<result<>> remove_all();

 private:
  /// What one schedd has.
  struct queue_listing {
    std::vector<schedd::listed_job> jobs;
    strings factories;  // the clusters whose jobs it is still making
  };

  task<result<queue_listing>> list(std::string access_point);
  task<result<>> remove_at(std::string access_point);

  const config::settings* config_;
  condor::clients tools_;
  std::string instance_;
  std::string constraint_;
  std::map<std::string, schedd::untagged_jobs> access_points_;  // by name, each with its jobs of the Python plugin
};

}  // namespace interlink::cli
