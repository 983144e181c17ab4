#pragma once

#include "daemon/frontends/kubelet/node/lease.hpp"

/// What `leave` does in the cluster. Each step can be repeated, and prints what it has changed. After
/// `fault::unavailable` or `fault::conflict` it is worth repeating.
namespace interlink::cli {

/// Who has the node's name.
struct node_owner {
  std::string node_uid;  // empty if there is no such Node
  std::string instance;  // empty for a Node that no daemon has made
  strings predecessors;
};

task<result<node_owner>> read_node_owner(k8s_client::client* api, std::string node);

/// A pod that is bound to the node.
struct leaving_pod {
  std::string namespace_name;
  std::string name;
  std::string uid;
  bool is_deleted = false;
  bool is_released = false;  // its grace period is over, so only a finalizer keeps it
  bool has_ended = false;
};

/// A PersistentVolume that the node has provisioned.
struct kept_volume {
  std::string name;
  std::string version;
  std::string path;  // of its files, on the execute machines
  bool has_finalizer = false;
};

/// Drains and removes a Node of this daemon's, or what is left once that has gone.
class node_removal {
 public:
  /// `node_uid` is empty if the Node has gone. `holder` is how the daemon of this data directory signs the Lease.
  node_removal(k8s_client::client& api, std::string node, std::string node_uid, kubelet::holder_identity holder);

  task<result<std::vector<leaving_pod>>> list_pods();
  task<result<std::vector<kept_volume>>> list_volumes();
  /// Changes nothing. Fails unless the API server would let the Node and the Lease be deleted.
  task<result<>> check_permissions();
  /// Fails while a daemon with another copy of the data directory holds the Lease, since that would not leave.
  task<result<>> check_lease();

  task<result<>> cordon();
  /// With their own grace periods.
  task<result<>> delete_pods();
  /// Takes the daemon's finalizer off its volumes. They stay, and so do their folders.
  task<result<>> release_volumes();
  /// And its Lease.
  task<result<>> delete_node();
  /// Ends and removes the pods' objects. No job of theirs may be left, and the Node must have gone.
  task<result<>> release_pods();

 private:
  task<result<>> check_node_has_gone();
  task<result<>> release(leaving_pod pod);
  [[nodiscard]] std::string node_path() const { return "/api/v1/nodes/" + node_; }

  k8s_client::client* api_;
  std::string node_;
  std::string node_uid_;
  bool is_node_deleted_ = false;
  kubelet::holder_identity holder_;
  kubelet::lease_observer lease_observer_;
};

/// An object that `join` or the daemon has made for the node.
struct account_object {
  std::string reference;  // as kubectl names it
  std::string path;
};

/// In the order in which they are to go. No Namespace is among them.
task<result<std::vector<account_object>>> list_account_objects(k8s_client::client* api, std::string node);
task<result<>> delete_account_objects(k8s_client::client* api, std::string node);

}  // namespace interlink::cli
