#include "cli/check_network.hpp"

#include "cli/daemon_client.hpp"
#include "cli/list_each.hpp"
#include "common/io/system.hpp"
#include "daemon/network/overlaps.hpp"

namespace interlink::cli {
namespace {

constexpr std::size_t max_names_in_a_row = 10;

std::string shortened_list(strings names) {
  if (names.size() <= max_names_in_a_row) return join(names, ", ");
  const auto others = names.size() - max_names_in_a_row;
  names.resize(max_names_in_a_row);
  return cat(join(names, ", "), " and ", others, " more");
}

network::overlap_finder make_overlap_finder(const config::settings& config) {
  return {net::ipv4_range::parse(config.network.pod_cidr).value_or(net::ipv4_range{}), config.node.name};
}

std::unexpected<error> overlap_failure(const config::settings& config, strings found) {
  return fail(cat(config.network.pod_cidr, " overlaps ", shortened_list(std::move(found)),
                  "\nChoose a Network.PodCIDR that neither the cluster nor the site uses."));
}

std::unexpected<error> cannot_tell(std::string_view question, const error& cause) {
  return fail(cat("cannot tell ", question, ": ", one_line(cause.message)), fault::unavailable);
}

}  // namespace

task<result<std::string>> check_range_in_cluster(const config::settings* config) {
  auto finder = make_overlap_finder(*config);
  for (const auto& address : io::own_addresses()) finder.add_host(address, "this machine");

  const auto server = k8s_client::open_endpoint(config->kubernetes.value_or(config::kubernetes_settings{}).kubeconfig);
  if (!server) co_return cannot_tell("which ranges the cluster has", server.error());
  k8s_client::client api(**server, 1);
  const std::function<void(const field&)> add_node = [&finder](const field& object) { finder.add_node(object); };
  const std::function<void(const field&)> add_cidr = [&finder](const field& object) {
    finder.add_service_cidr(object);
  };
  const auto nodes = co_await list_each(&api, "/api/v1", "nodes", add_node, "");
  const auto cidrs = co_await list_each(&api, "/apis/networking.k8s.io/v1", "servicecidrs", add_cidr, "");

  if (auto found = finder.found(); !found.empty()) co_return overlap_failure(*config, std::move(found));
  if (!nodes) co_return cannot_tell("which ranges the nodes have", nodes.error());
  if (!cidrs) co_return cannot_tell("which range the Services have", cidrs.error());
  co_return config->network.pod_cidr + " overlaps no node, ServiceCIDR, other pool or address of this machine";
}

task<result<std::string>> check_range_in_pool(const config::settings* config, condor::client* tools) {
  auto finder = make_overlap_finder(*config);
  const strings attributes{"Machine", "MyAddress"};
  const condor::ad_sink add_slot = [&finder](const condor::ad& slot) {
    finder.add_machine(slot.text("MyAddress"), slot.text("Machine"));
  };
  const auto listed = co_await tools->slots(attributes, add_slot);
  if (!listed) co_return cannot_tell("which addresses the machines have", listed.error());
  if (auto found = finder.found(); !found.empty()) co_return overlap_failure(*config, std::move(found));
  co_return config->network.pod_cidr + " has no machine that the collector lists";
}

task<result<std::string>> check_agents(const config::settings* config) {
  const daemon_client daemon(*config);
  const auto report = co_await daemon.get_json("/network");
  const auto nodes = report.and_then([](const json::value& body) {
    return try_parse([&] {
      const field top(body, "");
      if (!top["nodesWithoutAgent"]) throw validation_error("the daemon has not read the cluster yet");
      return std::pair(top["nodesWithAgent"].texts(), top["nodesWithoutAgent"].texts());
    });
  });
  if (!nodes) co_return cannot_tell("which nodes have an agent", nodes.error());
  const auto& [attached, lacking] = *nodes;
  if (lacking.empty()) co_return cat("each real node has one; attached: ", attached.size());
  co_return fail(cat("none has attached from ", shortened_list(lacking),
                     "\nRun `interlink-htcondor network-agent` on each real node, or read its log there."));
}

}  // namespace interlink::cli
