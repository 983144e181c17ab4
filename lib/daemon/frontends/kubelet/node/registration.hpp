#pragma once

#include "daemon/frontends/kubelet/node/lease.hpp"
#include "daemon/frontends/kubelet/node/node_object.hpp"
#include "daemon/htcondor/tools/clients.hpp"
#include "daemon/jobs/pods/service.hpp"

namespace interlink::kubelet {

/// Registers the Node, and keeps it and its Lease up to date. It lives as long as the loop runs.
class registration {
 public:
  registration(const config::settings& config, k8s_client::endpoint& server, pods::service& pods,
               capacity::monitor& pool, condor::clients& tools, std::string instance);

  void start();

  /// Whether this daemon is the node, and so may start pods and write their statuses.
  [[nodiscard]] bool holds_lease() const { return is_registered_ && lease_.is_held(); }
  task<> await_lease();
  /// Why it has none.
  [[nodiscard]] std::string error_message() const;

  [[nodiscard]] const std::string& instance() const { return instance_; }
  /// Whether an earlier data directory of this node may still have jobs.
  [[nodiscard]] bool has_predecessors() const { return !predecessors_.empty(); }

 private:
  task<> keep_lease();
  task<> notice_expiry();
  void set_lease_holder(pods::lease_holder holder);
  task<> keep_node();
  task<result<>> check_that_it_is_virtual();
  task<result<>> update_node(desired_node wishes);
  task<> retire_predecessors();
  /// Logs a problem when it is new.
  static void note(std::string& last_error, const result<>& outcome);

  const config::settings* config_;
  pods::service* pods_;
  capacity::monitor* pool_;
  condor::clients* tools_;
  std::string instance_;
  std::string path_;
  k8s_client::client api_;
  lease lease_;

  pods::lease_holder lease_holder_ = pods::lease_holder::unread;
  std::string node_uid_;
  bool is_registered_ = false;
  instant status_written_;
  strings predecessors_;
  strings retired_;
  std::string lease_error_;
  std::string node_error_;
  io::event changed_;
};

}  // namespace interlink::kubelet
