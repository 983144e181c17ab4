#include "daemon/frontends/kubelet/virtual_node.hpp"

#include "daemon/frontends/kubelet/pods/login_syncer.hpp"
#include "daemon/frontends/kubelet/pods/volume_syncer.hpp"
#include "daemon/frontends/kubelet/server/server.hpp"

namespace interlink::kubelet {

struct virtual_node::state {
  state(std::unique_ptr<k8s_client::endpoint> opened, const daemon_parts& parts)
      : server(std::move(opened)),
        node(parts.config, *server, parts.pods, parts.pool, parts.tools, parts.instance),
        bound(parts.config, *server, parts.pods, parts.links, node),
        volumes(parts.config, *server, parts.pods, bound, parts.links),
        logins(parts.config, *server, parts.pods, bound, parts.links),
        listener({&parts.config, &parts.pods, &parts.links}, *server, bound, parts.render_metrics) {
    // A runner that waits for fresh credentials goes on when it has its logins, so those come last.
    volumes.on_first_refresh = [this](const std::string& uid) { logins.follow(uid); };
    link_subscription = parts.links.on_link.subscribe([this, &pods = parts.pods](const std::string& uid) {
      const auto* const record = pods.find(uid);
      if (record != nullptr && !record->pod().spec.node.empty()) volumes.follow(uid);
    });
  }

  std::unique_ptr<k8s_client::endpoint> server;
  registration node;
  pod_controller bound;
  volume_syncer volumes;
  login_syncer logins;
  kubelet_server listener;
  subscription link_subscription;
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
  state_->node.start();
  state_->bound.start();
  state_->volumes.start();
  state_->logins.start();
  return {};
}

void virtual_node::follow_settings() { state_->bound.follow_settings(); }

void virtual_node::close() { state_->listener.close(); }

std::string virtual_node::error_message() const { return state_->node.error_message(); }

}  // namespace interlink::kubelet
