#pragma once

#include "common/io/work_queue.hpp"
#include "daemon/jobs/state/gang_fsm.hpp"
#include "daemon/links/link_server.hpp"

namespace interlink::links {

/// Shows `jobs::gang_fsm` the pods of both frontends that are in a gang, and passes its actions on to their jobs and
/// runners.
class gang_coordinator {
 public:
  gang_coordinator(pods::service& pods, link_server& links);

  /// The pod service must have loaded its pods.
  void start();

 private:
  task<> run();
  std::map<std::string, jobs::gang_view> view_gangs();
  void step();
  task<> send_answer(std::string uid);

  pods::service* pods_;
  link_server* links_;
  jobs::gang_fsm fsm_;
  std::set<std::string> members_;                 // their UIDs
  std::map<std::string, link::request> answers_;  // of the last step, by UID
  io::auto_reset_event changed_;
  io::work_queue sends_;
  io::task_group tasks_;
  std::vector<subscription> subscriptions_;
};

}  // namespace interlink::links
