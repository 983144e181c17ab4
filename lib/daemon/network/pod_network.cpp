#include "daemon/network/pod_network.hpp"

#include "common/util/log.hpp"
#include "common/util/stored.hpp"

namespace interlink::network {
namespace {

constexpr duration pod_review_period = 5s;
/// Half of what all annotations of an object may take.
constexpr std::size_t max_announcement = 128 << 10;

constexpr metrics::family addresses_metric{"interlink_network_addresses",
                                           "Addresses that Network.PodCIDR has for pods."};
constexpr metrics::family used_addresses_metric{"interlink_network_addresses_used", "Addresses that pods hold."};

std::string text_of_address(std::uint32_t address) { return net::address_from_number(address).to_string(); }

std::string announcement_of(const net::ipv4_range& range, const plan::link_target& target) {
  json::object announced{
      {"version", 1}, {"range", range.text()}, {"url", target.url}, {"certificate", target.certificate}};
  if (!target.authorities.empty()) announced["authorities"] = target.authorities;
  return to_text(announced);
}

/// The policy that isolates a pod on its machine's network. No policy applies to a pod with hostNetwork.
std::string escaped_policy(const cluster_index& cluster, std::shared_ptr<const cluster_pod> pod) {
  if (!pod || pod->has_host_network) return {};
  return cluster.policies_of(std::move(pod)).isolating_policy();
}

}  // namespace

pod_network::pod_network(const config::settings& config, k8s_client::endpoint& server, pods::service& pods,
                         links::link_server& links, agent_authorizer authorize)
    : config_(&config),
      server_(&server),
      pods_(&pods),
      links_(&links),
      cluster_(config.node.name, net::ipv4_range::parse(config.network.pod_cidr).value_or(net::ipv4_range{})),
      addresses_(cluster_.own_range(), {.is_recorded =
                                            [this](const std::string& uid, std::uint32_t address) {
                                              const auto* const spec = find_unsettled(uid);
                                              return spec != nullptr && parse_host(spec->cluster_address) == address;
                                            },
                                        .is_shown = [this](std::uint32_t address) { return cluster_.shows(address); }}),
      switch_(cluster_, pods, links, std::move(authorize), parse_host(config.network.cluster_dns)) {}

std::string pod_network::cursor_path() const { return config_->data_directory + "/pod-addresses.json"; }

const jobs::pod_spec* pod_network::find_unsettled(const std::string& uid) const {
  const auto* const pod = pods_->find(uid);
  return pod != nullptr && pod->at() != jobs::stage::settled ? &pod->pod().spec : nullptr;
}

result<> pod_network::start() {
  announcement_ = announcement_of(cluster_.own_range(), links_->target());
  if (announcement_.size() > max_announcement)
    return fail("Link.CAFile: is too large for the Node's annotation; give only the authority of the Ingress");
  if (auto restored = restore_addresses(); !restored) return restored;

  for (auto& each : cluster_.make_watchers()) k8s_client::list_and_watch(tasks_, *server_, "", std::move(each));
  switch_.start();
  metrics::gauge(addresses_metric) = addresses_.capacity();
  tasks_.supervise("saving the last pod address", [this] { return save_cursor(); });
  tasks_.supervise("the review of the pods' networks", [this] { return review_pods(); });
  log::info("pods get addresses of ", cluster_.own_range().text());
  return {};
}

result<> pod_network::restore_addresses() {
  timestamp newest = 0;
  for (const auto& uid : pods_->uids()) {
    const auto& spec = pods_->find(uid)->pod().spec;
    const auto address = parse_host(spec.cluster_address);
    if (address == 0) continue;
    if (spec.created > newest) addresses_.continue_after(address);
    newest = std::max(newest, spec.created);
    if (find_unsettled(uid) == nullptr) continue;
    addresses_.restore(uid, address);
    if (!cluster_.own_range().contains(address))
      log::warning("pod ", uid, ": ", spec.cluster_address, " is outside Network.PodCIDR, so no node can reach it");
  }

  const auto cursor = io::read_file(cursor_path()).and_then([](const std::string& text) {
    return stored::decode_versioned<address_cursor>(text, address_cursor{}.version);
  });
  if (cursor) addresses_.continue_after(parse_host(cursor->last));
  if (cursor || cursor.error().kind == fault::not_found) return {};
  const auto message = cat(cursor_path(), " cannot be used: ", cursor.error().message);
  if (cursor.error().kind == fault::newer_format) return fail(message, fault::newer_format);
  log::warning(message, "; addresses go on after the newest pod's");
  return {};
}

result<address_reservation> pod_network::admit(const field& pod, jobs::pod_spec& spec, plan::pod_plan& plan) {
  const bool is_beyond_policies = plan.private_network || pod["spec"]["hostNetwork"].flag();
  if (is_beyond_policies) return nullptr;
  if (!cluster_.has_listed())
    return fail(cat("the cluster's ", cluster_.unlisted_resource(), " have not been read yet"), fault::unavailable);

  if (!plan.network || !plan.network->cluster) {
    const auto policy = escaped_policy(cluster_, std::make_shared<const cluster_pod>(read_cluster_pod(pod)));
    if (policy.empty()) return nullptr;
    return fail(
        cat("the NetworkPolicy ", quote(policy), " isolates this pod, which would be on its machine's network, ",
            "where no policy holds; give it the annotation htcondor-job.vk.io/network: own"),
        fault::forbidden);
  }

  auto reservation = addresses_.allocate(spec.uid);
  if (!reservation) {
    return fail(cat("all ", addresses_.capacity(), " addresses of Network.PodCIDR (", cluster_.own_range().text(),
                    ") are in use"),
                fault::unavailable);
  }
  cursor_moved_.notify();
  plan.network->cluster->address = text_of_address(*reservation);
  spec.cluster_address = plan.network->cluster->address;
  return reservation;
}

/// No pod waits for this. If a crash loses the last change, the records still keep an address from being given twice.
task<> pod_network::save_cursor() {
  for (bool has_warned = false;;) {
    co_await cursor_moved_.wait_until();
    const auto saved = std::make_shared<result<>>();
    const std::function<void()> write =
        [saved, path = cursor_path(),
         text = stored::encode(address_cursor{.last = text_of_address(addresses_.last())})] {
          *saved = io::replace_file(path, text);
        };
    co_await io::offload(write);
    if (!*saved && !has_warned) log::warning("addresses may be reused early after a restart: ", saved->error().message);
    has_warned = !*saved;
    // The helper thread also has the pods' records to write.
    co_await io::sleep_for(100ms);
  }
}

task<> pod_network::review_pods() {
  for (;; co_await io::sleep_for(pod_review_period)) {
    addresses_.forget_released();
    metrics::gauge(used_addresses_metric) = addresses_.claims();
    if (cluster_.has_listed()) report_unenforced_policies();
  }
}

void pod_network::report_unenforced_policies() {
  std::unordered_set<std::string> unenforced;
  for (const auto& uid : pods_->uids()) {
    const auto* const spec = find_unsettled(uid);
    if (spec == nullptr || spec->node.empty() || !spec->cluster_address.empty()) continue;
    const bool has_loopback_only = spec->own_network && !spec->in_mesh;
    if (has_loopback_only) continue;
    const auto policy = escaped_policy(cluster_, cluster_.find_pod(spec->namespace_name, spec->name, uid));
    if (policy.empty()) continue;
    unenforced.insert(uid);
    if (unenforced_.contains(uid)) continue;
    const auto message =
        cat("the NetworkPolicy ", quote(policy), " does not hold for this pod, which is not in the cluster's network");
    log::warning("pod ", uid, ": ", message);
    on_unenforced_policy.notify(uid, message);
  }
  unenforced_ = std::move(unenforced);
}

json::object pod_network::report() const {
  const auto as_list = [](const strings& names) { return json::array(names.begin(), names.end()); };
  json::object body{{"range", cluster_.own_range().text()}, {"nodesWithAgent", as_list(switch_.nodes_with_agent())}};
  if (cluster_.has_listed()) body["nodesWithoutAgent"] = as_list(switch_.nodes_without_agent());
  return body;
}

}  // namespace interlink::network
