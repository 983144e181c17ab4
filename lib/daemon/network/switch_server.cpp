#include "daemon/network/switch_server.hpp"

#include "common/packet_link/heap.hpp"
#include "common/util/log.hpp"
#include "daemon/config/names.hpp"

namespace interlink::network {
namespace {

constexpr duration runner_sweep_period = 2s;
constexpr duration agent_review_period = 30s;
/// More than the 5,000 nodes that Kubernetes supports.
constexpr std::size_t max_agents = 8192;
constexpr unsigned could_not_tell = 503;

constexpr metrics::family agents_metric{"interlink_network_agents", "Nodes whose network agent has attached."};
constexpr metrics::family lacking_agents_metric{"interlink_network_nodes_without_agent",
                                                "Real nodes whose network agent has not attached."};
constexpr metrics::family pod_links_metric{"interlink_network_pod_links", "Pods whose runner has a packet link."};

http::request credential_in(const http::request& request) {
  return {.headers = {{"authorization", std::string(request.header("authorization"))}}, .source = request.source};
}

}  // namespace

switch_server::switch_server(cluster_index& cluster, pods::service& pods, links::link_server& links,
                             agent_authorizer authorize, std::uint32_t configured_dns)
    : cluster_(&cluster),
      pods_(&pods),
      links_(&links),
      authorize_(std::move(authorize)),
      configured_dns_(configured_dns),
      switch_(cluster) {}

switch_server::~switch_server() {  // NOLINT(bugprone-exception-escape): tasks that outlive their owner must end the
                                   // process
  io::run(links_->end_all_calls());
}

void switch_server::start() {
  packet_link::keep_spare_heap();
  const auto handle = [this](http::request& request) { return handle_handshake(&request); };
  subscriptions_ = {links_->serve_protocol(packet_link::protocol_name, handle),
                    cluster_->on_change.subscribe([this] { settings_may_differ_.notify(); })};
  note_change_of_links();
  tasks_.supervise("the pods' network settings", [this] { return keep_settings_current(); });
  tasks_.supervise("the sweep of packet links", [this] { return end_outdated_runners(); });
  tasks_.supervise("the review of network agents", [this] { return end_revoked_agents(); });
}

task<http::reply> switch_server::handle_handshake(http::request* request) {
  const std::string node(request->header(packet_link::node_header));
  if (node.empty()) co_return accept_runner(*request);
  if (auto objection = co_await find_objection(node, request)) co_return std::move(*objection);
  request->mark_authorized();
  if (!config::is_dns_name(node)) co_return links::reject_caller(400, cat(quote(node), " is no node's name"));
  if (agents_.size() >= max_agents && !agents_.contains(node))
    co_return http::error_reply(could_not_tell, cat(max_agents, " agents have attached already"));
  co_return links::accept_websocket(*request, packet_link::protocol_name,
                                    std::bind_front(&switch_server::serve_agent, this, node, credential_in(*request)));
}

http::reply switch_server::accept_runner(http::request& request) {
  auto runner = links_->authenticate_runner(request);
  if (!runner) return std::move(runner.error());
  if (pods_->find(runner->uid)->pod().spec.cluster_address.empty())
    return links::reject_caller(403, "the pod is not in the cluster's network");
  return links::accept_websocket(request, packet_link::protocol_name,
                                 std::bind_front(&switch_server::serve_runner, this, std::move(*runner)));
}

/// The reply that refuses the agent, if there is to be one.
task<std::optional<http::reply>> switch_server::find_objection(std::string node, const http::request* credential) {
  auto bound_node = co_await authorize_(credential);
  if (!bound_node && bound_node.error().status == could_not_tell) co_return std::move(bound_node.error());
  if (!bound_node) {
    const auto status = bound_node.error().status;
    co_return links::reject_caller(status, status == 401 ? "an agent needs a valid token of the cluster"
                                                         : "the token's account may not create nodes/pod-network");
  }
  if (bound_node->empty() || *bound_node == node) co_return std::nullopt;
  co_return links::reject_caller(403, cat("the token is of the node ", *bound_node, ", and not of ", quote(node)));
}

switch_server::link_ptr switch_server::make_link(std::shared_ptr<io::connection> peer) const {
  packet_link::link::options chosen;
  chosen.count_drops = [counter = &metrics_.drops(drop_cause::queue_full)](std::size_t count) { *counter += count; };
  return std::make_shared<packet_link::link>(std::move(peer), std::move(chosen));
}

task<> switch_server::serve_runner(links::runner_identity runner, std::shared_ptr<io::connection> peer) {
  if (links_->is_outdated(runner.uid, runner.attempt)) co_return;
  const auto& spec = pods_->find(runner.uid)->pod().spec;
  const auto address = parse_host(spec.cluster_address);
  if (const auto present = runners_.find(address); present != runners_.end()) {
    const auto& other = present->second.runner;
    if (other.uid == runner.uid && other.attempt > runner.attempt) co_return;
    present->second.link->end();
  }

  const auto link = make_link(std::move(peer));
  runners_[address] = {.link = link, .runner = std::move(runner)};
  switch_.attach({.address = address, .uid = spec.uid, .name = spec.name, .namespace_name = spec.namespace_name});
  note_change_of_links();
  const io::on_exit leave([&] {
    const auto present = runners_.find(address);
    if (present == runners_.end() || present->second.link != link) return;
    runners_.erase(present);
    switch_.detach(address);
    note_change_of_links();
  });
  const std::function<void(const packet_link::message&)> take =
      std::bind_front(&switch_server::take_from_runner, this, address);
  co_await packet_link::link::run(link, take);
}

task<> switch_server::serve_agent(std::string node, http::request credential, std::shared_ptr<io::connection> peer) {
  const auto link = make_link(std::move(peer));
  if (const auto previous = std::exchange(agents_[node], {link, std::move(credential)}); previous.link)
    previous.link->end();
  log::info("the network agent of ", node, " has attached");
  note_change_of_links();
  const io::on_exit leave([&] {
    const auto present = agents_.find(node);
    if (present == agents_.end() || present->second.link != link) return;
    agents_.erase(present);
    log::info("the network agent of ", node, " has gone");
    note_change_of_links();
  });
  const std::function<void(const packet_link::message&)> take =
      std::bind_front(&switch_server::take_from_agent, this, node);
  co_await packet_link::link::run(link, take);
}

void switch_server::note_change_of_links() {
  metrics::gauge(agents_metric) = agents_.size();
  metrics::gauge(pod_links_metric) = runners_.size();
  settings_may_differ_.notify();
}

task<> switch_server::end_outdated_runners() {
  for (;; co_await io::sleep_for(runner_sweep_period)) {
    for (const auto& [address, port] : runners_) {
      if (links_->is_outdated(port.runner.uid, port.runner.attempt)) port.link->end();
    }
    metrics::gauge(lacking_agents_metric) = nodes_without_agent().size();
  }
}

task<> switch_server::end_revoked_agents() {
  for (;; co_await io::sleep_for(agent_review_period)) {
    const auto nodes = nodes_with_agent();
    for (const auto& node : nodes) {
      if (!agents_.contains(node)) continue;
      const auto agent = agents_.at(node);
      const auto objection = co_await find_objection(node, &agent.credential);
      if (!objection || objection->status == could_not_tell) continue;
      log::warning("the network agent of ", node, " must attach anew: ", objection->body);
      agent.link->end();
    }
  }
}

strings switch_server::nodes_with_agent() const {
  strings nodes;
  for (const auto& [node, agent] : agents_) nodes.push_back(node);
  std::ranges::sort(nodes);
  return nodes;
}

strings switch_server::nodes_without_agent() const {
  auto nodes = cluster_->real_nodes();
  std::erase_if(nodes, [this](const std::string& node) { return agents_.contains(node); });
  return nodes;
}

}  // namespace interlink::network
