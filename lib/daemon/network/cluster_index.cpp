#include "daemon/network/cluster_index.hpp"

#include <algorithm>

namespace interlink::network {
namespace {

template <class Table>
void erase_entry(Table& table, const typename Table::key_type& key, typename Table::mapped_type value) {
  const auto [first, last] = table.equal_range(key);
  const auto found = std::find_if(first, last, [value](const auto& entry) { return entry.second == value; });
  if (found != last) table.erase(found);
}

std::uint64_t range_key(const net::ipv4_range& range) { return (std::uint64_t{range.prefix} << 32) | range.first; }

std::vector<net::ipv4_range> ranges_of_node(const cluster_node* node) {
  if (node == nullptr) return {};
  auto ranges = node->addresses;
  ranges.insert(ranges.end(), node->pod_ranges.begin(), node->pod_ranges.end());
  return ranges;
}

}  // namespace

template <class T>
object_store<T>::handlers cluster_index::handlers_for(T (*read)(const field&), updater<T> update,
                                                      T (*read_instead)(const field&)) {
  const auto take_change = [this, update](const pointer<T>& before, const pointer<T>& after) {
    if (update != nullptr) (this->*update)(before, after);
    on_change.notify();
  };
  const auto take_first_list = [this] {
    if (has_listed() && !std::exchange(has_announced_lists_, true)) on_listed.notify();
    on_change.notify();
  };
  return {read, read_instead, take_change, take_first_list};
}

cluster_index::cluster_index(const std::string& own_node, net::ipv4_range own_range)
    : own_node_(own_node),
      own_range_(own_range),
      pods_(handlers_for<cluster_pod>(read_cluster_pod, &cluster_index::update_pod)),
      namespaces_(handlers_for<label_set>(read_labels, nullptr)),
      nodes_(handlers_for<cluster_node>(read_cluster_node, &cluster_index::update_node)),
      services_(handlers_for<cluster_service>(read_cluster_service, &cluster_index::update_service)),
      slices_(handlers_for<endpoint_slice>(read_endpoint_slice, &cluster_index::update_slice)),
      policies_(handlers_for<network_policy>(read_policy, &cluster_index::update_policy, closed_policy)),
      service_ranges_(
          handlers_for<std::vector<net::ipv4_range>>(read_service_ranges, &cluster_index::update_service_ranges)) {
  ranges_.add_range(own_range);
}

std::vector<k8s_client::watcher> cluster_index::make_watchers() {
  auto service_ranges = service_ranges_.make_watcher("/apis/networking.k8s.io/v1", "servicecidrs");
  service_ranges.is_optional = true;
  return {pods_.make_watcher("/api/v1", "pods"),
          namespaces_.make_watcher("/api/v1", "namespaces"),
          nodes_.make_watcher("/api/v1", "nodes"),
          services_.make_watcher("/api/v1", "services"),
          slices_.make_watcher("/apis/discovery.k8s.io/v1", "endpointslices"),
          policies_.make_watcher("/apis/networking.k8s.io/v1", "networkpolicies"),
          std::move(service_ranges)};
}

std::string_view cluster_index::unlisted_resource() const {
  if (!policies_.has_listed()) return "NetworkPolicies";
  if (!namespaces_.has_listed()) return "Namespaces";
  if (!nodes_.has_listed()) return "Nodes";
  if (!services_.has_listed()) return "Services";
  if (!slices_.has_listed()) return "EndpointSlices";
  if (!pods_.has_listed()) return "Pods";
  return {};
}

void cluster_index::update_pod(const pointer<cluster_pod>& before, const pointer<cluster_pod>& after) {
  // Those of our own node have our range or their machine's address.
  const auto widens_ranges = [this](const cluster_pod& pod) { return pod.node != own_node_; };
  if (after && after->address != 0) {
    pods_by_address_.emplace(after->address, after.get());
    if (widens_ranges(*after)) ranges_.add_host(after->address);
  }
  if (before && before->address != 0) {
    erase_entry(pods_by_address_, before->address, before.get());
    if (widens_ranges(*before)) ranges_.remove_host(before->address);
  }
  if (after) on_pod.notify(after);
}

void cluster_index::update_node(const pointer<cluster_node>& before, const pointer<cluster_node>& after) {
  for (const auto& range : ranges_of_node(after.get())) {
    nodes_by_range_.emplace(range_key(range), after.get());
    ++node_prefixes_[range.prefix];
    ranges_.add_range(range);
  }
  for (const auto& range : ranges_of_node(before.get())) {
    erase_entry(nodes_by_range_, range_key(range), before.get());
    if (--node_prefixes_[range.prefix] == 0) node_prefixes_.erase(range.prefix);
    ranges_.remove_range(range);
  }
  if (before) virtual_nodes_.erase(before->name);
  if (after && after->is_virtual) virtual_nodes_[after->name] = after.get();
}

void cluster_index::update_service(const pointer<cluster_service>& before, const pointer<cluster_service>& after) {
  if (after && after->address != 0) {
    services_by_address_.emplace(after->address, after.get());
    ranges_.add_host(after->address);
  }
  if (before && before->address != 0) {
    erase_entry(services_by_address_, before->address, before.get());
    ranges_.remove_host(before->address);
  }
}

void cluster_index::update_slice(const pointer<endpoint_slice>& before, const pointer<endpoint_slice>& after) {
  if (after) slices_by_service_[after->service].insert(after.get());
  if (!before) return;
  auto& siblings = slices_by_service_[before->service];
  siblings.erase(before.get());
  if (siblings.empty()) slices_by_service_.erase(before->service);
}

void cluster_index::update_policy(const pointer<network_policy>& before, const pointer<network_policy>& after) {
  const auto& policy = after ? *after : *before;
  auto& siblings = policies_by_namespace_[policy.namespace_name];
  siblings.erase(policy.name);
  if (after) siblings[policy.name] = after;
  if (siblings.empty()) policies_by_namespace_.erase(policy.namespace_name);
  on_policy.notify(policy.namespace_name);
}

void cluster_index::update_service_ranges(const pointer<std::vector<net::ipv4_range>>& before,
                                          const pointer<std::vector<net::ipv4_range>>& after) {
  if (after) std::ranges::for_each(*after, [this](const auto& range) { ranges_.add_range(range); });
  if (before) std::ranges::for_each(*before, [this](const auto& range) { ranges_.remove_range(range); });
}

std::shared_ptr<const cluster_pod> cluster_index::find_pod(std::string_view namespace_name, std::string_view name,
                                                           std::string_view uid) const {
  const auto& found = pods_.find(cat(namespace_name, "/", name));
  return found && found->uid == uid ? found : nullptr;
}

/// Outside its pool's range, the address of a virtual node's pod is that of some machine elsewhere.
bool cluster_index::has_cluster_address(const cluster_pod& pod) const {
  if (pod.node == own_node_) return own_range_.contains(pod.address);
  const auto node = virtual_nodes_.find(pod.node);
  if (node == virtual_nodes_.end()) return true;
  const auto& range = node->second->pool_range;
  return range && range->contains(pod.address);
}

const cluster_pod* cluster_index::pod_at(std::uint32_t address) const {
  const cluster_pod* newest = nullptr;
  for (auto [each, last] = pods_by_address_.equal_range(address); each != last; ++each) {
    const auto* const pod = each->second;
    const bool is_newer = newest == nullptr || pod->created > newest->created;
    if (is_newer && has_cluster_address(*pod)) newest = pod;
  }
  return newest;
}

const std::string* cluster_index::node_of(std::uint32_t address) const {
  if (const auto* const pod = pod_at(address)) return &pod->node.str();
  for (const auto& [prefix, count] : node_prefixes_) {
    const auto found = nodes_by_range_.find(range_key(net::ipv4_range::around(address, prefix)));
    if (found != nodes_by_range_.end()) return &found->second->name;
  }
  return nullptr;
}

strings cluster_index::real_nodes() const {
  strings names;
  nodes_.for_each([&](const pointer<cluster_node>& node) {
    if (!node->is_virtual) names.push_back(node->name);
  });
  std::ranges::sort(names);
  return names;
}

const cluster_service* cluster_index::service_at(std::uint32_t address) const {
  const auto found = services_by_address_.find(address);
  return found != services_by_address_.end() ? found->second : nullptr;
}

const slice_set& cluster_index::slices_of(const cluster_service& service) const {
  static const slice_set none;
  const auto found = slices_by_service_.find(service.key);
  return found != slices_by_service_.end() ? found->second : none;
}

pod_policies cluster_index::policies_of(std::shared_ptr<const cluster_pod> pod) const {
  const auto candidates = policies_by_namespace_.find(pod->namespace_name);
  pod_policies selecting(std::move(pod));
  if (candidates == policies_by_namespace_.end()) return selecting;
  for (const auto& [name, policy] : candidates->second) selecting.offer(policy);
  return selecting;
}

}  // namespace interlink::network
