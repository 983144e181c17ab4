#pragma once

#include "daemon/htcondor/tools/clients.hpp"
#include "daemon/frontends/kubelet/node/lease.hpp"
#include "daemon/frontends/kubelet/node/node_object.hpp"
#include "daemon/jobs/pods/service.hpp"

namespace interlink::kubelet {

/// Registers the Node, and keeps it and its Lease up to date. It lives as long as the loop runs.
class registration {
 public:
  registration(const config::settings& site, apiserver::endpoint& server, pods::service& pods, node::monitor& pool,
               condor::clients& tools, std::string instance);

  void start();

  /// Whether this daemon is the node, and so may start pods and write their statuses.
  [[nodiscard]] bool has_tenure() const { return is_registered_ && lease_.is_held(); }
  task<> await_tenure();
  /// Why it has none.
  [[nodiscard]] std::string problem() const;

  [[nodiscard]] const std::string& instance() const { return instance_; }
  /// Whether an earlier data folder of this node may still have jobs.
  [[nodiscard]] bool has_predecessors() const { return !predecessors_.empty(); }

 private:
  task<> keep_lease();
  task<> notice_expiry();
  void set_lease_holder(pods::lease_holder holder);
  task<> keep_node();
  task<result<>> check_that_it_is_virtual();
  task<result<>> update_node(node_wishes wishes);
  task<> retire_predecessors();
  /// Logs a problem when it is new.
  static void note(std::string& last_problem, const result<>& outcome);

  const config::settings* site_;
  pods::service* pods_;
  node::monitor* pool_;
  condor::clients* tools_;
  std::string instance_;
  std::string path_;
  apiserver::client api_;
  lease lease_;

  pods::lease_holder lease_holder_ = pods::lease_holder::unread;
  std::string node_uid_;
  bool is_registered_ = false;
  instant status_written_;
  strings predecessors_;
  strings retired_;
  std::string lease_problem_;
  std::string node_problem_;
  os::event changed_;
};

}  // namespace interlink::kubelet
