#include "agent/agent.hpp"

#include <csignal>

#include "agent/attachment.hpp"
#include "agent/device.hpp"
#include "agent/node_cache.hpp"
#include "common/io/signals.hpp"
#include "common/io/system.hpp"
#include "common/packet_link/heap.hpp"
#include "common/util/log.hpp"

namespace interlink::agent {
namespace {

/// A route that somebody else has removed is back after this long.
constexpr duration resync_period = 30s;
constexpr duration retry_period = 2s;
constexpr duration drop_report_period = 1min;

std::string with_name(const std::string& node) { return node.empty() ? "" : "metadata.name=" + node; }

std::vector<net::address> machine_addresses() {
  std::vector<net::address> addresses;
  for (const auto& text : io::own_addresses()) {
    if (const auto host = net::parse_address(text)) addresses.push_back(*host);
  }
  return addresses;
}

/// Keeps the machine's devices, and the links, as the Nodes ask. To be destroyed outside the loop.
class controller {
 public:
  controller(options chosen, k8s_client::endpoint& server) : options_(std::move(chosen)) {
    k8s_client::list_and_watch(tasks_, server, with_name(options_.node_name), nodes_.own_node_watcher());
    k8s_client::list_and_watch(tasks_, server, with_name(options_.pool_node), nodes_.pool_watcher());
    tasks_.supervise("the routing of the pools", [this] { return keep_in_sync(); });
    tasks_.supervise("the report of drops", [this] { return report_drops(); });
  }

  /// The devices stay, for the next agent.
  task<> stop() {
    co_await tasks_.cancel_and_join();
    attachments_.clear();
  }

 private:
  task<> keep_in_sync() {
    for (;;) {
      needs_retry_ = false;
      const auto known = std::exchange(warnings_, {});
      if (nodes_.has_listed()) sync();
      for (const auto& line : warnings_) {
        if (!known.contains(line)) log::warning(line);
      }
      co_await changed_.wait_until(steady_now() + (needs_retry_ ? retry_period : resync_period));
    }
  }

  task<> report_drops() {
    for (;;) {
      co_await io::sleep_for(drop_report_period);
      for (auto& [device, each] : attachments_) each.log_drops();
    }
  }

  void sync() {
    if (!nodes_.own()) return warn("node ", options_.node_name, ": ", nodes_.own().error().message);
    const auto routes = read_routes();
    if (!routes) return warn_and_retry(routes.error().message);
    const auto plan = plan_routing(gather_input(*routes));
    for (const auto& [name, why] : nodes_.unreadable_pools()) warn("pool ", name, ": cannot read its Node: ", why);
    for (const auto& [name, why] : plan.refused) warn("pool ", name, ": not routed: ", why);
    if (nodes_.pools().empty() && nodes_.unreadable_pools().empty())
      warn("waiting for a pool: no Node has the label ", packet_link::pool_label, "=true ",
           with_name(options_.pool_node));

    detach_all_but(plan.routed);
    const auto taken = remove_stale_devices(plan.stale_devices, *routes);
    for (const auto& each : plan.routed) {
      const auto route = route_for(each, *nodes_.own());
      const bool is_intact = std::ranges::contains(*routes, route) && !plan.stale_devices.contains(route.interface);
      auto done = check_range_is_free(route.range, taken);
      if (done && !is_intact) done = detach_and_remove(route.interface);
      if (done) done = attach(each, route);
      if (!done) warn_and_retry(cat("pool ", each.name, ": not routed: ", done.error().message));
    }
  }

  [[nodiscard]] routing_input gather_input(std::vector<machine_route> routes) const {
    routing_input input{.node = *nodes_.own(),
                        .only_pool = options_.pool_node,
                        .routes = std::move(routes),
                        .addresses = machine_addresses()};
    for (const auto& [name, each] : nodes_.pools()) input.pools.push_back(each);
    for (const auto& [name, why] : nodes_.unreadable_pools()) {
      if (!nodes_.pools().contains(name)) input.unreadable_pools.push_back(name);
    }
    return input;
  }

  void detach_all_but(const std::vector<pool>& routed) {
    std::set<std::string> wanted;
    for (const auto& each : routed) wanted.insert(device_name(each.name));
    std::erase_if(attachments_, [&](const auto& each) { return !wanted.contains(each.first); });
  }

  result<> detach_and_remove(const std::string& device) {
    attachments_.erase(device);
    return remove_device(device);
  }

  /// Returns the routes of those that could not be removed.
  std::vector<machine_route> remove_stale_devices(const std::set<std::string>& stale,
                                                  std::vector<machine_route> routes) {
    std::set<std::string> left;
    for (const auto& device : stale) {
      const auto removed = detach_and_remove(device);
      if (removed) log::info("removed the device ", device, " and its route");
      if (!removed) left.insert(device);
      if (!removed && removed.error().kind != fault::conflict) warn_and_retry(removed.error().message);
    }
    std::erase_if(routes, [&](const machine_route& each) { return !left.contains(each.interface); });
    return routes;
  }

  static result<> check_range_is_free(const net::ipv4_range& range, const std::vector<machine_route>& taken) {
    for (const auto& other : taken) {
      if (range.overlaps(other.range))
        return fail(cat("its range ", range.text(), " overlaps ", other.range.text(), " on ", other.interface));
    }
    return {};
  }

  result<> attach(const pool& routed, const machine_route& route) {
    if (const auto found = attachments_.find(route.interface); found != attachments_.end()) {
      found->second.set_target(routed.target);
      return {};
    }
    auto device = open_device(route);
    if (!device) return std::unexpected(device.error());
    log::info("pool ", routed.name, ": routing ", route.range.text(), " into ", route.interface);
    attachments_.try_emplace(route.interface, std::move(*device), routed,
                             identity{options_.kubeconfig, options_.node_name});
    return {};
  }

  void warn(const auto&... parts) { warnings_.emplace(trim(cat(parts...))); }

  void warn_and_retry(const std::string& line) {
    warn(line);
    needs_retry_ = true;
  }

  options options_;
  io::auto_reset_event changed_;
  node_cache nodes_{[this] { changed_.notify(); }};
  std::map<std::string, attachment> attachments_;  // by device
  std::set<std::string> warnings_;                 // of the last sync; each is logged when it first appears
  bool needs_retry_ = false;
  io::task_group tasks_;
};

result<std::unique_ptr<k8s_client::endpoint>> check_and_open_endpoint(const options& chosen) {
  if (chosen.node_name.empty()) return fail("give --node-name, or set NODE_NAME");
  for (const auto& name : {chosen.node_name, chosen.pool_node}) {
    if (!name.empty() && !is_word(name, "-.")) return fail(cat(quote(name), " is not the name of a Node"));
  }
  if (const auto found = read_agent_access(chosen.kubeconfig); !found) return std::unexpected(found.error());
  return k8s_client::open_endpoint(chosen.kubeconfig);
}

}  // namespace

int run(options chosen) {
  packet_link::keep_spare_heap();
  if (chosen.node_name.empty()) chosen.node_name = io::variable("NODE_NAME");
  const auto server = check_and_open_endpoint(chosen);
  if (!server) {
    log::error(server.error().message);
    return 1;
  }
  io::prefer_short_time_slices();
  io::auto_reset_event stop_requested;
  const auto on_sigterm = io::subscribe_to_signal(SIGTERM, [&] { stop_requested.notify(); });
  const auto on_sigint = io::subscribe_to_signal(SIGINT, [&] { stop_requested.notify(); });

  log::info("the network agent of node ", chosen.node_name, " has started");
  controller agent(std::move(chosen), **server);
  io::run(stop_requested.wait_until());
  log::info("stopping; the routes stay, and drop their packets until an agent is back");
  io::run(agent.stop());
  return 0;
}

}  // namespace interlink::agent
