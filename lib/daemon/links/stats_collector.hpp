#pragma once

#include "daemon/links/pod_session.hpp"

namespace interlink::links {

/// One runner's measurement.
struct pod_usage {
  std::string uid;
  std::string name;
  std::string namespace_name;
  timestamp created = 0;
  timestamp measured = 0;
  std::vector<link::container_usage> containers;
  std::vector<link::disk_usage> volumes;
  string_map images;  // by the name of each of `containers`

  /// Of all its containers.
  [[nodiscard]] link::container_usage total() const;
};

/// The result of one round of measurements.
struct node_usage {
  timestamp measured = 0;
  link::container_usage total;  // its processor time goes on from the pods that have ended
  std::vector<pod_usage> pods;
};

/// The attempts of one container's probes.
struct probe_series {
  std::string uid;
  std::string pod;
  std::string namespace_name;
  std::string container;
  probe::attempt_counts attempts;
};

/// A runner's answer, without the containers that the pod does not have, the volumes that it cannot have, and any name
/// that comes twice. The names come from the execute machine, and go into metrics as they are.
pod_usage checked_usage(const jobs::record& pod, link::outcome answer, timestamp now);

/// Asks the runners of a node's pods what they use, and only when somebody wants to know. A pod that does not answer in
/// time is left out.
class stats_collector {
 public:
  stats_collector(session_context context, std::string node) : context_(context), node_(std::move(node)) {}

  /// Callers who come within a moment share one round.
  task<std::shared_ptr<const node_usage>> read();
  /// Of the probes that the runners run, and of those that the daemon runs, which need no link.
  task<std::vector<probe_series>> read_probes();

 private:
  struct round;
  task<> measure_pod(std::shared_ptr<round> work, std::string uid);
  task<> run_worker(std::shared_ptr<round> work);
  void sum_node_usage(node_usage& found);

  session_context context_;
  std::string node_;
  timestamp started_ = wall_now();
  io::semaphore round_lock_{1};
  std::shared_ptr<const node_usage> last_;
  instant last_read_;
  std::map<std::string, std::uint64_t> cpu_by_pod_;  // each pod's processor time so far
  io::task_group tasks_;
};

}  // namespace interlink::links
