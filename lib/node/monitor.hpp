#pragma once

#include <functional>
#include <memory>

#include "base/time.hpp"
#include "condor/clients.hpp"
#include "plan/job.hpp"
#include "settings/settings.hpp"

namespace interlink::node {

/// How the last queue query went.
struct schedd_contact {
  bool reachable = false;
  timestamp checked = 0;  // 0 before the first query
  timestamp since = 0;    // when `reachable` last changed
  std::string problem;
};

/// What the node needs to know of this daemon's pods.
struct own_jobs {
  /// Whether a slot's job is one of ours.
  std::function<bool(std::string_view global_job_id)> includes;
  std::function<schedd_contact()> schedd;
};

/// Follows the pool in the background, and answers from memory. It lives as long as the loop runs.
class monitor {
 public:
  /// `site` may change between turns of the loop; `reload` is called when it has.
  monitor(const config::settings& site, condor::clients& tools, own_jobs jobs);
  ~monitor();

  /// Begins to poll the collector, the script and this machine.
  void start();
  /// Polls them all at once.
  void reload();

  /// The ping's JSON, or `fault::unavailable`. These three wait for the first query of the pool.
  task<result<std::string>> ping();
  task<std::string> node_json();
  task<std::string> inventory_json();
  /// Succeeds while the Ready condition is true.
  [[nodiscard]] result<> ready() const;

  /// Why an idle job with these needs has no machine; empty if the pool gives no clue. Cheap enough for every status.
  [[nodiscard]] std::string explain_wait(const plan::resources& needs) const;

 private:
  struct state;
  std::unique_ptr<state> state_;
};

}  // namespace interlink::node
