#pragma once

#include "daemon/k8s_client/client.hpp"

namespace interlink::kubelet {

inline constexpr std::chrono::seconds lease_duration = 40s;

/// The two parts of a Lease's holderIdentity. No two running daemons have both alike, and a restart changes neither.
struct holder_identity {
  std::string directory;
  std::string mount;

  /// A copy of the data directory has the same instance, and a copy of its disk the same inode too. Only the
  /// directory's lock keeps two daemons apart, and that holds within one mounted file system of one running kernel.
  static holder_identity of(const std::string& instance, const std::string& data_directory);

  [[nodiscard]] std::string name() const { return cat(directory, "/", mount); }
  /// A Lease from an earlier release names only the directory.
  [[nodiscard]] bool is_named(std::string_view holder) const { return holder == name() || holder == directory; }
};

struct node_reference {
  std::string name;
  std::string uid;
};

std::string path_of_lease(std::string_view name);
/// Renews a Lease of kube-node-lease, or makes it if `metadata` has no resource version. It goes when its owner does,
/// if that has a UID.
task<result<json::value>> write_lease(k8s_client::client* api, json::object metadata, std::string holder,
                                      node_reference owner);

/// Tells when another daemon has stopped renewing the Lease. No IO.
class lease_observer {
 public:
  /// Takes each reading of a Lease that another holds. Throws `validation_error`.
  bool is_abandoned(const field& lease, instant now, timestamp wall_time);
  /// After a failed reading. While the API server was away, the holder could not renew either.
  void reset() { version_.clear(); }

 private:
  std::string version_;
  instant unchanged_since_;
};

/// The node's Lease, which is its heartbeat and also keeps a second daemon from being the same node.
/// It is not given back at a stop, so that a restart finds it waiting.
class lease {
 public:
  lease(k8s_client::endpoint& server, std::string node, holder_identity holder)
      : api_(server, 1), node_(std::move(node)), holder_(std::move(holder)) {}

  /// Takes or renews it. `fault::conflict` means that another holds it. With a `node_uid` it goes when the Node does.
  /// Without `may_acquire`, it is neither made nor taken from another.
  task<result<>> renew(std::string node_uid, bool may_acquire = true);
  [[nodiscard]] const holder_identity& holder() const { return holder_; }
  [[nodiscard]] bool is_held() const { return steady_now() < held_until_; }
  /// Whether another held it when it was last read.
  [[nodiscard]] bool is_anothers() const { return is_anothers_; }

 private:
  k8s_client::client api_;
  std::string node_;
  holder_identity holder_;
  bool is_anothers_ = false;
  instant held_until_;
  lease_observer observer_;
};

}  // namespace interlink::kubelet
