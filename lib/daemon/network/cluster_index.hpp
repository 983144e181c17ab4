#pragma once

#include <unordered_set>

#include "common/util/callback_list.hpp"
#include "daemon/network/cluster_ranges.hpp"
#include "daemon/network/object_store.hpp"
#include "daemon/network/policy.hpp"

namespace interlink::network {

using slice_set = std::unordered_set<const endpoint_slice*>;

/// What the switch knows of the cluster. A change costs as much as its one object is large, and a look-up by address is
/// one in a hash table. A plain pointer that it gives is good until the next `co_await`. No IO.
class cluster_index {
 public:
  cluster_index(const std::string& own_node, net::ipv4_range own_range);

  /// One for each resource, to be given to `list_and_watch`.
  std::vector<k8s_client::watcher> make_watchers();
  /// A resource that has not been listed yet; empty once all have been. ServiceCIDRs are not waited for, since older
  /// clusters have none.
  [[nodiscard]] std::string_view unlisted_resource() const;
  [[nodiscard]] bool has_listed() const { return unlisted_resource().empty(); }

  [[nodiscard]] const shared_text& own_node() const { return own_node_; }
  [[nodiscard]] const net::ipv4_range& own_range() const { return own_range_; }

  /// Null unless the pod of that name has this UID.
  [[nodiscard]] std::shared_ptr<const cluster_pod> find_pod(std::string_view namespace_name, std::string_view name,
                                                            std::string_view uid) const;
  /// Where several show the address, it has passed to the newest.
  [[nodiscard]] const cluster_pod* pod_at(std::uint32_t address) const;
  /// Whether any pod that has not finished has it in its status.
  [[nodiscard]] bool shows(std::uint32_t address) const { return pods_by_address_.contains(address); }
  /// The node of the pod there, or else the node that has the address itself or in a podCIDR. Null if there is none.
  [[nodiscard]] const std::string* node_of(std::uint32_t address) const;
  /// Sorted.
  [[nodiscard]] strings real_nodes() const;
  [[nodiscard]] const std::shared_ptr<const label_set>& labels_of_namespace(const std::string& name) const {
    return namespaces_.find(name);
  }

  [[nodiscard]] const cluster_service* service_at(std::uint32_t address) const;
  [[nodiscard]] const cluster_service* find_service(const std::string& key) const { return services_.find(key).get(); }
  [[nodiscard]] const slice_set& slices_of(const cluster_service& service) const;

  /// They are complete only once all has been listed.
  [[nodiscard]] pod_policies policies_of(std::shared_ptr<const cluster_pod> pod) const;
  const std::shared_ptr<const strings>& ranges() { return ranges_.current(); }

  callback_list<const std::shared_ptr<const cluster_pod>&> on_pod;  // a new or changed one
  callback_list<const shared_text& /*namespace*/> on_policy;
  callback_list<> on_listed;  // once, when `has_listed` becomes true
  callback_list<> on_change;  // after any change, those above included

 private:
  template <class T>
  using pointer = std::shared_ptr<const T>;
  template <class T>
  using updater = void (cluster_index::*)(const pointer<T>& before, const pointer<T>& after);

  template <class T>
  object_store<T>::handlers handlers_for(T (*read)(const field&), updater<T> update,
                                         T (*read_instead)(const field&) = nullptr);
  void update_pod(const pointer<cluster_pod>& before, const pointer<cluster_pod>& after);
  void update_node(const pointer<cluster_node>& before, const pointer<cluster_node>& after);
  void update_service(const pointer<cluster_service>& before, const pointer<cluster_service>& after);
  void update_slice(const pointer<endpoint_slice>& before, const pointer<endpoint_slice>& after);
  void update_policy(const pointer<network_policy>& before, const pointer<network_policy>& after);
  void update_service_ranges(const pointer<std::vector<net::ipv4_range>>& before,
                             const pointer<std::vector<net::ipv4_range>>& after);
  [[nodiscard]] bool has_cluster_address(const cluster_pod& pod) const;

  shared_text own_node_;
  net::ipv4_range own_range_;
  cluster_ranges ranges_;

  object_store<cluster_pod> pods_;
  object_store<label_set> namespaces_;
  object_store<cluster_node> nodes_;
  object_store<cluster_service> services_;
  object_store<endpoint_slice> slices_;
  object_store<network_policy> policies_;
  object_store<std::vector<net::ipv4_range>> service_ranges_;
  bool has_announced_lists_ = false;

  // These point into the stores.
  std::unordered_multimap<std::uint32_t, const cluster_pod*> pods_by_address_;
  std::unordered_multimap<std::uint64_t, const cluster_node*> nodes_by_range_;
  std::map<std::uint8_t, int, std::greater<>> node_prefixes_;  // how many of those ranges have each length
  std::unordered_map<std::string, const cluster_node*> virtual_nodes_;
  std::unordered_multimap<std::uint32_t, const cluster_service*> services_by_address_;
  std::unordered_map<std::string, slice_set> slices_by_service_;
  std::unordered_map<std::string, std::map<std::string, pointer<network_policy>>> policies_by_namespace_;
};

}  // namespace interlink::network
