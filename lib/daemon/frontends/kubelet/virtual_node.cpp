#include "daemon/frontends/kubelet/virtual_node.hpp"

#include "daemon/frontends/kubelet/node/node_certificate.hpp"
#include "daemon/frontends/kubelet/node/pod_endpoint.hpp"
#include "daemon/frontends/kubelet/pods/login_syncer.hpp"
#include "daemon/frontends/kubelet/pods/update_syncer.hpp"
#include "daemon/frontends/kubelet/pods/volume_syncer.hpp"
#include "daemon/frontends/kubelet/server/server.hpp"
#include "daemon/htcondor/schedd/condor_connection.hpp"
#include "daemon/k8s_client/token_renewal.hpp"
#include "daemon/volumes/provisioner.hpp"

namespace interlink::kubelet {
namespace {

constexpr duration volume_sending_timeout = 60s;

/// What `registration` needs, from the real daemon.
class daemon_node_backend final : public node_backend {
 public:
  daemon_node_backend(const daemon_parts& parts, const network::pod_network* network)
      : config_(&parts.config), pods_(&parts.pods), pool_(&parts.pool), tools_(&parts.tools), network_(network) {}

  task<capacity::description> describe_pool() override { return pool_->describe(); }
  [[nodiscard]] std::string announce_pod_network() const override {
    return network_ != nullptr ? network_->announcement() : "";
  }
  void set_lease_holder(pods::lease_holder holder) override { pods_->set_lease_holder(holder); }
  [[nodiscard]] bool is_leaving() const override { return pods_->is_leaving(); }
  task<result<>> remove_jobs_of(std::string instance) override {
    // A copy, since a reload may come between two calls.
    const auto access_points = config_->access_points;
    for (const auto& each : access_points) {
      auto removed = co_await schedd::remove_jobs_of(&tools_->of(each.name), instance, config_->node.name);
      if (!removed) co_return removed;
    }
    co_return result<>();
  }

 private:
  const config::settings* config_;
  pods::service* pods_;
  capacity::monitor* pool_;
  condor::clients* tools_;
  const network::pod_network* network_;
};

/// What `volume_syncer` needs, from the real daemon.
class linked_volume_targets final : public volume_targets {
 public:
  linked_volume_targets(pod_controller& bound, links::link_server& links, login_syncer& logins)
      : bound_(&bound), links_(&links), logins_(&logins) {}

  [[nodiscard]] const bound_pod* find(const std::string& uid) const override { return bound_->find(uid); }
  [[nodiscard]] bool has_link(const std::string& uid) const override { return links_->is_up(uid); }
  void record_event(const std::string& uid, const event& happened) override { bound_->record_event(uid, happened); }
  /// A runner that waits for fresh credentials goes on when it has its logins, so those come last.
  void on_first_refresh(const std::string& uid) override { logins_->follow(uid); }

  task<result<>> send_volume(std::string uid, std::string volume, std::string files) override {
    const link::request request{.what = link::request_type::volume, .name = std::move(volume)};
    const auto deadline = steady_now() + volume_sending_timeout;
    const auto response = co_await links_->send_request(std::move(uid), request, std::move(files), deadline);
    if (!response) co_return fail("the pod's runner does not answer", fault::unavailable);
    if (!response->error_message.empty()) co_return fail(response->error_message, fault::unavailable);
    co_return result<>();
  }

 private:
  pod_controller* bound_;
  links::link_server* links_;
  login_syncer* logins_;
};

task<std::expected<std::string, http::reply>> authorize_agent(authenticator* reviews, const http::request* request) {
  const node_permission permission{"create", "pod-network"};
  const auto caller = co_await reviews->authorize(request, permission);
  co_return caller.transform([](const authorized_caller& agent) { return agent.bound_node; });
}

/// Null without Network.PodCIDR.
std::unique_ptr<network::pod_network> make_pod_network(const daemon_parts& parts, k8s_client::endpoint& server) {
  if (parts.config.network.pod_cidr.empty()) return nullptr;
  const auto reviews = std::make_shared<authenticator>(server, parts.config.node.name);
  const auto authorize = [reviews](const http::request* request) { return authorize_agent(reviews.get(), request); };
  return std::make_unique<network::pod_network>(parts.config, server, parts.pods, parts.links, authorize);
}

interlink::volumes::node_view view_for_provisioner(const registration& node) {
  return {.is_in_charge = [&node] { return node.holds_lease() && !node.has_predecessors() && !node.is_leaving(); },
          .labels = [&node] { return node.traits().labels; }};
}

}  // namespace

/// Each member uses only those before it.
struct virtual_node::state {
  state(std::unique_ptr<k8s_client::endpoint> opened, const daemon_parts& parts)
      : server(std::move(opened)),
        kubeconfig(parts.config.kubernetes->kubeconfig),
        has_certificate(uses_node_certificate(parts.config, server->present_access())),
        pod_network(make_pod_network(parts, *server)),
        backend(parts, pod_network.get()),
        node(parts.config, *server, backend, parts.instance),
        certificate(parts.config, *server),
        with_certificate(*server, certificate.server()),
        pod_server(has_certificate ? &with_certificate : server.get()),
        bound(parts.config, *pod_server, parts.pods, parts.links, node, pod_network.get()),
        logins(parts.config, *pod_server, parts.pods, bound, parts.links),
        updates(parts.config, *pod_server, parts.pods, bound, parts.links),
        targets(bound, parts.links, logins),
        volumes(parts.config, *pod_server, targets),
        provisioner(parts.config, *server, parts.pods, view_for_provisioner(node)),
        listener({&parts.config, &parts.pods, &parts.links}, *server, bound, parts.render_metrics) {
    link_subscription = parts.links.on_link.subscribe([this, &pods = parts.pods](const std::string& uid) {
      const auto* const record = pods.find(uid);
      if (record == nullptr || record->pod().spec.node.empty()) return;
      const auto& spec = record->pod().spec;
      // Its runner may have the plan without tokens, however recent that is.
      volumes.follow(uid, spec.defers_tokens ? 0 : spec.created);
    });
  }

  std::unique_ptr<k8s_client::endpoint> server;
  std::string kubeconfig;
  bool has_certificate;
  std::unique_ptr<network::pod_network> pod_network;
  daemon_node_backend backend;
  registration node;
  node_certificate certificate;
  pod_endpoint with_certificate;
  k8s_client::endpoint* pod_server;
  pod_controller bound;
  login_syncer logins;
  update_syncer updates;
  linked_volume_targets targets;
  volume_syncer volumes;
  interlink::volumes::provisioner provisioner;
  kubelet_server listener;
  subscription link_subscription;
  io::task_group tasks;
};

virtual_node::virtual_node(std::unique_ptr<state> parts) : state_(std::move(parts)) {}

virtual_node::~virtual_node() = default;

result<std::unique_ptr<virtual_node>> virtual_node::open(const daemon_parts& parts) {
  auto server = k8s_client::open_endpoint(parts.config.kubernetes->kubeconfig);
  if (!server) return std::unexpected(server.error());
  return std::unique_ptr<virtual_node>(new virtual_node(std::make_unique<state>(std::move(*server), parts)));
}

result<> virtual_node::start() {
  if (auto listening = state_->listener.start(); !listening) return listening;
  if (state_->pod_network) {
    if (auto started = state_->pod_network->start(); !started) return started;
  }
  state_->node.start();
  if (state_->has_certificate) state_->certificate.start([this] { return state_->node.await_lease(); });
  if (state_->server->present_access().renewed_account) {
    state_->tasks.supervise("renewing the kubeconfig's token", [this] {
      return k8s_client::renew_kubeconfig_periodically(state_->server.get(), state_->kubeconfig);
    });
  }
  state_->bound.start();
  state_->volumes.start();
  state_->logins.start();
  state_->updates.start();
  state_->provisioner.start();
  return {};
}

void virtual_node::follow_settings() { state_->bound.follow_settings(); }

void virtual_node::close() { state_->listener.close(); }

std::string virtual_node::error_message() const { return state_->node.error_message(); }

std::optional<json::object> virtual_node::network_report() const {
  if (!state_->pod_network) return std::nullopt;
  return state_->pod_network->report();
}

}  // namespace interlink::kubelet
