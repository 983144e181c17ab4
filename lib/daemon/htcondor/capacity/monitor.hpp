#pragma once

#include <functional>
#include <memory>

#include "common/io/task_group.hpp"
#include "common/util/time.hpp"
#include "daemon/config/settings.hpp"
#include "daemon/htcondor/capacity/snapshot.hpp"
#include "daemon/htcondor/tools/clients.hpp"
#include "daemon/planner/job.hpp"

namespace interlink::capacity {

/// How the last queue query went.
struct schedd_contact {
  bool reachable = false;
  timestamp checked = 0;  // 0 before the first query
  timestamp since = 0;    // when `reachable` last changed
  std::string error_message;
};

/// What the node needs to know of this daemon's pods.
struct own_jobs {
  own_claims claims;
  std::function<schedd_contact()> schedd;
};

/// What the daemon as a node can say of itself. What it cannot tell is left as the Node has it.
struct description {
  json::value object;  // as GET /node has it
  bool knows_figures = false;
  bool knows_taints = false;
  std::optional<string_map> hardware_labels;
};

/// Follows the pool in the background, and answers from memory.
class monitor {
 public:
  /// `config` may change between turns of the loop; `reload` is called when it has.
  monitor(const config::settings& config, condor::clients& tools, own_jobs jobs);
  ~monitor();

  /// Begins to poll the collector, the script and this host.
  void start();
  /// Polls them all at once.
  void reload();
  /// Ends the polls. A coroutine must await this before it destroys the monitor.
  task<> cancel_and_join() { return tasks_.cancel_and_join(); }

  /// The ping's JSON. While HTCondor cannot be used it offers no room, or is `fault::unavailable` if there are no jobs
  /// that Kubernetes would evict for that. These four wait for the first query of the pool.
  task<result<std::string>> ping(std::function<bool()> has_jobs);
  task<std::string> node_json();
  task<std::string> inventory_json();
  task<description> describe();
  /// Succeeds while the Ready condition is true.
  [[nodiscard]] result<> ready() const;

  /// Why an idle job with these needs has no machine; empty if the pool gives no clue. Cheap enough for every status.
  /// The collector is asked about requirements that are new, so a later call may know more.
  std::string explain_wait(const plan::resources& needs, const shared_text& submit_lines);

 private:
  struct state;
  std::unique_ptr<state> state_;
  io::task_group tasks_;
};

}  // namespace interlink::capacity
