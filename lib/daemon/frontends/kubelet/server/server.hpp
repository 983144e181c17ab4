#pragma once

#include "daemon/frontends/kubelet/pods/pod_controller.hpp"
#include "daemon/frontends/kubelet/server/authenticator.hpp"
#include "daemon/frontends/kubelet/server/certificates.hpp"
#include "daemon/links/stats_collector.hpp"

namespace interlink::kubelet {

/// The listener that the API server calls for logs, exec and port-forward. routes.cpp has its routes.
class kubelet_server {
 public:
  kubelet_server(links::session_context context, k8s_client::endpoint& server, const pod_controller& bound,
                 std::function<std::string()> render_metrics);

  result<> start();
  void close() { listener_.close(); }

 private:
  enum class usage_format : std::uint8_t { prometheus, cadvisor, summary };

  struct authorized_request {
    const http::request* request;
    std::string caller;  // the user name, for the log
    strings segments;    // of its path
  };

  task<http::reply> handle_request(http::request* request);
  /// The UID of the pod that /ROUTE/NAMESPACE/POD names.
  [[nodiscard]] result<std::string> find_pod_uid(const authorized_request& call) const;
  task<http::reply> handle_logs(authorized_request call);
  task<http::reply> handle_command(authorized_request call, link::request_type type);
  task<http::reply> handle_port_forward(authorized_request call);
  task<http::reply> handle_pod_list();
  task<http::reply> handle_probe_metrics();
  task<http::reply> handle_usage(usage_format format);

  links::session_context context_;
  links::stats_collector stats_;
  const pod_controller* bound_;
  std::function<std::string()> render_metrics_;
  std::string address_;  // the Node's InternalIP
  k8s_client::client list_api_;
  authenticator authenticator_;
  http::server listener_;
  certificates certificates_;
};

}  // namespace interlink::kubelet
