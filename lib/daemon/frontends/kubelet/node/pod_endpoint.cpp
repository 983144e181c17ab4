#include "daemon/frontends/kubelet/node/pod_endpoint.hpp"

#include <array>

namespace interlink::kubelet {
namespace {

constexpr std::array<duration, 3> pauses_for_the_authorizer{20ms, 100ms, 400ms};

/// NodeRestriction answers 404 to a request for a token if it has not yet heard of the pod.
bool may_be_too_early(const k8s_client::api_request& request, unsigned status) {
  return status == 403 || (status == 404 && request.method == "POST");
}

class pod_transport final : public k8s_client::transport {
 public:
  pod_transport(k8s_client::endpoint& account, k8s_client::endpoint& node)
      : account_(account.make_transport()), node_(node.make_transport()) {}

  task<result<k8s_client::api_response>> send(k8s_client::api_request request) override {
    if (is_pod_dependency(request.path)) return send_as_node(std::move(request));
    return account_->send(std::move(request));
  }

  task<result<k8s_client::api_response>> watch(std::string path, duration max_silence,
                                               k8s_client::watch_sink sink) override {
    return account_->watch(std::move(path), max_silence, std::move(sink));
  }

 private:
  task<result<k8s_client::api_response>> send_as_node(k8s_client::api_request request) {
    auto response = co_await node_->send(request);
    for (const auto pause : pauses_for_the_authorizer) {
      if (!response || !may_be_too_early(request, response->status)) break;
      co_await io::sleep_for(pause);
      response = co_await node_->send(request);
    }
    co_return response;
  }

  std::unique_ptr<k8s_client::transport> account_;
  std::unique_ptr<k8s_client::transport> node_;
};

}  // namespace

bool is_pod_dependency(std::string_view path) {
  constexpr std::string_view prefix = "/api/v1/namespaces/";
  if (!path.starts_with(prefix)) return false;
  path.remove_prefix(prefix.size());
  take_until(path, '/');
  const auto resource = take_until(path, '/');
  return resource == "secrets" || resource == "configmaps" || resource == "serviceaccounts";
}

std::unique_ptr<k8s_client::transport> pod_endpoint::make_transport() {
  return std::make_unique<pod_transport>(*account_, *node_);
}

}  // namespace interlink::kubelet
