#pragma once

#include "common/io/task_group.hpp"
#include "daemon/frontends/kubelet/node/lease.hpp"
#include "daemon/frontends/kubelet/node/mark_writer.hpp"
#include "daemon/frontends/kubelet/node/node_object.hpp"
#include "daemon/frontends/kubelet/node/node_traits.hpp"
#include "daemon/jobs/pods/lease_holder.hpp"

namespace interlink::kubelet {

/// The rest of the daemon, as `registration` needs it.
class node_backend {
 public:
  virtual ~node_backend() = default;

  virtual task<capacity::description> describe_pool() = 0;
  /// The annotation for network agents; empty without Network.PodCIDR.
  [[nodiscard]] virtual std::string announce_pod_network() const { return {}; }
  virtual void set_lease_holder(pods::lease_holder holder) = 0;
  /// Whether the command `leave` has been run.
  [[nodiscard]] virtual bool is_leaving() const { return false; }
  /// Removes this node's jobs of an earlier data directory, at every access point.
  virtual task<result<>> remove_jobs_of(std::string instance) = 0;
};

/// Registers the Node, and keeps it and its Lease up to date.
class registration {
 public:
  registration(const config::settings& config, k8s_client::endpoint& server, node_backend& backend,
               std::string instance);

  void start();

  /// Whether this daemon is the node, and so may start pods and write their statuses.
  [[nodiscard]] bool holds_lease() const { return is_registered_ && lease_.is_held(); }
  task<> await_lease();
  /// Why it does not hold the Lease; empty if it does.
  [[nodiscard]] std::string error_message() const;

  [[nodiscard]] const std::string& instance() const { return instance_; }
  /// From the last read of the Node, which is some seconds old.
  [[nodiscard]] const node_traits& traits() const { return traits_; }
  /// Whether an earlier data directory of this node may still have jobs.
  [[nodiscard]] bool has_predecessors() const { return !predecessors_.empty(); }
  /// If so, it keeps up the Node and the Lease that it has, and makes or takes over neither.
  [[nodiscard]] bool is_leaving() const { return backend_->is_leaving(); }

  /// They have been read by the time that it holds the Lease.
  [[nodiscard]] lease_marks& marks() { return mark_writer_.marks(); }
  task<result<>> mark_in_lease(std::string uid) { return mark_writer_.add(std::move(uid)); }

 private:
  task<> run_lease_renewal();
  task<> run_expiry_check();
  void set_lease_holder(pods::lease_holder holder);
  task<> run_node_updates();
  task<result<>> check_that_it_is_virtual();
  task<> refresh_server_version();
  task<result<>> update_node(desired_node desired);
  task<> retire_predecessors();
  /// Logs an error when it is new.
  static void log_new_error(std::string& last_error, const result<>& outcome);

  const config::settings* config_;
  node_backend* backend_;
  std::string instance_;
  std::string path_;  // of the Node
  k8s_client::client api_;
  lease lease_;
  mark_writer mark_writer_;

  pods::lease_holder lease_holder_ = pods::lease_holder::unread;
  std::string node_uid_;
  node_traits traits_;
  bool is_registered_ = false;  // the Node has been written and the marks read since the Lease was taken
  instant status_written_;
  std::string server_version_;
  instant next_version_read_;
  strings predecessors_;  // see `ownership`
  strings retired_;       // those of them whose jobs have been removed
  std::string lease_error_;
  std::string node_error_;
  io::event changed_;  // the Lease or the registration
  io::task_group tasks_;
};

}  // namespace interlink::kubelet
