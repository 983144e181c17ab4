#include "runner/network/pod_network.hpp"

#include <algorithm>

#include "common/io/system.hpp"
#include "runner/gateway/namespaces.hpp"
#include "runner/network/dial.hpp"
#include "runner/network/port_claims.hpp"
#include "runner/network/resolver.hpp"
#include "runner/network/sysctls.hpp"

namespace interlink::runner {
namespace {

/// How long a slow receiver can keep a job whose containers have ended.
constexpr duration drain_timeout = 10s;

/// Where the pod has no listener, its address leads on to the machine, and so perhaps to another job.
task<std::optional<probe::outcome>> check_pods_listener(const gateway::gateway* router, std::string host,
                                                        std::uint16_t port, instant /*deadline*/) {
  const auto address = net::parse_address(host);
  const bool would_leave_the_pod =
      address && router->addresses().is_shared(*address) && !router->has_listener({*address, port});
  if (would_leave_the_pod) co_return probe::connection_failure(host, port, "Connection refused");
  co_return std::nullopt;
}

}  // namespace

task<result<>> pod_network::set_up(const job* self, result<> user_namespace) {
  const auto& plan = self->plan;
  machines_dns_ = parse_resolv_conf(io::read_file("/etc/resolv.conf").value_or(""));
  if (plan.private_network || plan.network) {
    const auto made = user_namespace.and_then([&] { return make_namespace(*self); });
    if (!made && plan.private_network) co_return fail("there can be no private network: " + made.error().message);
    if (!made && plan.network->is_required)
      co_return fail("the pod can have no network of its own: " + made.error().message);
    if (!made) notices_.push_back("the pod is on its machine's network: " + made.error().message);
  }

  auto done = apply_sysctls(plan.sysctls, *namespace_);
  if (done && gateway_) done = publish_ports(plan.network->ports);
  if (done && !*namespace_) done = use_machines_network(*self);
  const auto* const place = plan::cluster_network_of(plan);
  if (done && place != nullptr) done = join_cluster(*self, *place);
  if (!done) co_await stop();
  co_return done;
}

std::string pod_network::resolv_conf(const plan::pod_plan& plan) const {
  auto dns = gateway_ ? seen_through_gateway(machines_dns_) : machines_dns_;
  const auto* const place = plan::cluster_network_of(plan);
  // Without a cluster's DNS, a kubelet too takes ClusterFirst for Default.
  if (place != nullptr && place->asks_cluster_dns && !cluster_->settings().cluster_dns.empty())
    dns = cluster_first(dns, *place, cluster_->settings().cluster_dns);
  return write_resolv_conf(with_pods_settings(std::move(dns), plan.dns));
}

result<> pod_network::join_cluster(const job& self, const plan::cluster_network& place) {
  if (!self.plan.link || !gateway_) return fail("the plan has an address in the cluster, and no link or gateway");
  std::vector<net::address> servers;
  for (const auto& each : machines_dns_.nameservers) servers.push_back(net::parse_address(each).value());
  const auto dial_switch = std::bind_front(dial, *self.plan.link, self.attempt, packet_link::protocol_name);
  const auto pod = gateway_->addresses().links().front().pod;
  auto started = cluster::client::start({pod, self.address, {place.domain, std::move(servers)}, dial_switch},
                                        *namespace_, *gateway_);
  if (!started) return fail("the pod cannot join the cluster's network: " + started.error().message);
  cluster_ = std::move(*started);
  return {};
}

result<> pod_network::make_namespace(const job& self) {
  auto made = gateway::make_pod_network();
  if (!made) return std::unexpected(made.error());
  apply_default_sysctls(*made);
  if (self.plan.network) {
    gateway::address_plan addresses(self.address, io::own_addresses(), local_nameserver(machines_dns_));
    if (const auto* const place = plan::cluster_network_of(self.plan)) {
      const auto pod = net::parse_address(place->address);
      if (!pod) return fail("the plan has no address for the pod");
      addresses.join_cluster(*pod);
    }
    auto started = gateway::gateway::start(*made, std::move(addresses));
    if (!started) return std::unexpected(started.error());
    gateway_ = std::move(*started);
  }
  *namespace_ = std::move(*made);
  return {};
}

result<> pod_network::publish_ports(const std::vector<k8s::port_mapping>& mappings) {
  std::set<k8s::port> reachable;  // as the pod has them
  std::vector<std::pair<k8s::port, std::string>> forbidden;
  for (const auto& each : mappings) {
    const k8s::port in_pod{each.in_pod, each.on_machine.udp};
    auto claim = claim_port(each.on_machine, each.host_ip);
    if (!claim) return std::unexpected(claim.error());
    const auto published = gateway_->publish(each);
    if (!published && published.error().kind == fault::forbidden) {
      forbidden.emplace_back(in_pod, published.error().message);
      continue;
    }
    if (!published) return published;
    port_claims_.push_back(std::move(*claim));
    reachable.insert(in_pod);
    if (each.on_machine == in_pod && !in_pod.udp && each.host_ip.empty()) published_unchanged_.insert(in_pod.number);
  }
  for (const auto& [port, cause] : forbidden) {
    if (!reachable.contains(port))
      notices_.push_back(cause + ", so it is open only inside the pod; give it a hostPort");
  }
  return {};
}

result<> pod_network::use_machines_network(const job& self) {
  auto claims = claim_ports(self.plan.ports);
  if (!claims) return std::unexpected(claims.error());
  port_claims_ = std::move(claims->held);
  std::ranges::move(claims->notices, std::back_inserter(notices_));
  if (!self.plan.mesh) listeners_ = std::make_unique<pod_listeners>();
  return {};
}

probe::pod_address pod_network::address_for_probe(std::uint16_t port) {
  probe::pod_address address{"127.0.0.1", descriptor()};
  if (listeners_) address.check_listener = std::bind_front(&pod_listeners::check, listeners_.get());
  if (!gateway_) return address;

  address.check_listener = std::bind_front(check_pods_listener, gateway_.get());
  const auto pods_own = gateway_->addresses().links().front().pod;
  const bool listens_on_loopback = gateway_->has_listener({boost::asio::ip::address_v4::loopback(), port});
  if (!listens_on_loopback && gateway_->has_listener({pods_own, port})) address.host = pods_own.to_string();
  return address;
}

bool pod_network::is_reached_from_outside(std::uint16_t port) const {
  return !*namespace_ || published_unchanged_.contains(port);
}

journal::port_holders pod_network::holders_of(const std::set<std::uint16_t>& ports) {
  if (listeners_) return listeners_->holders_of(ports);
  journal::port_holders found;
  for (const auto port : ports) {
    if (published_unchanged_.contains(port)) (gateway_->is_port_open(port) ? found.pod : found.nobody).push_back(port);
  }
  return found;
}

void pod_network::refresh_ports() const {
  if (gateway_) gateway_->refresh_ports();
}

task<> pod_network::stop() const {
  if (!gateway_) co_return;
  const auto deadline = steady_now() + drain_timeout;
  if (cluster_) co_await cluster_->drain(deadline);
  co_await gateway_->drain(deadline);
  if (cluster_) co_await cluster_->stop();
  co_await gateway_->stop();
}

}  // namespace interlink::runner
