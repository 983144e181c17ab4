#pragma once

#include <set>

#include "agent/nodes.hpp"
#include "daemon/k8s_client/watch.hpp"

namespace interlink::agent {

/// What the watches have said of the agent's own Node and of the pools' Nodes. No IO.
class node_cache {
 public:
  explicit node_cache(std::function<void()> on_change) : on_change_(std::move(on_change)) {}

  /// Both refer to this object.
  k8s_client::watcher own_node_watcher();
  k8s_client::watcher pool_watcher();

  /// Until then, a pool that is missing here may well exist.
  [[nodiscard]] bool has_listed() const { return has_listed_own_node_ && has_listed_pools_; }
  /// It stays when the Node is deleted, since the machine's pods may still run.
  [[nodiscard]] const result<own_node>& own() const { return own_; }
  /// By name. One whose annotation has become unreadable stays as it last was.
  [[nodiscard]] const std::map<std::string, pool>& pools() const { return pools_; }
  /// Why, by name.
  [[nodiscard]] const string_map& unreadable_pools() const { return unreadable_; }

 private:
  void take_pool(const field& node);
  void forget_pool(const std::string& name);
  void end_pool_list(bool has_skipped);

  std::function<void()> on_change_;
  result<own_node> own_ = fail("the cluster has no such Node");
  std::map<std::string, pool> pools_;
  string_map unreadable_;
  std::set<std::string> unlisted_;  // pools that the present list has not had yet
  bool has_listed_own_node_ = false;
  bool has_listed_pools_ = false;
};

}  // namespace interlink::agent
