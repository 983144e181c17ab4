#pragma once

#include "daemon/frontends/kubelet/pods/pod_controller.hpp"
#include "daemon/frontends/kubelet/server/authenticator.hpp"
#include "daemon/frontends/kubelet/server/certificates.hpp"
#include "daemon/links/stats_collector.hpp"

namespace interlink::kubelet {

/// The listener that the API server calls for logs, exec and port-forward. It lives as long as the loop runs.
class kubelet_server {
 public:
  kubelet_server(links::session_context context, k8s_client::endpoint& server, const pod_controller& bound,
                 std::function<std::string()> render_metrics);

  result<> start();
  void close() { listener_.close(); }

 private:
  /// A request whose caller has been admitted.
  struct call {
    const http::request* request;
    std::string caller;
    strings segments;  // of its path
  };

  task<http::reply> answer(http::request* request);
  /// The UID of the pod that /ROUTE/NAMESPACE/POD names.
  [[nodiscard]] result<std::string> uid_in(const call& asked) const;
  task<http::reply> answer_logs(call asked);
  task<http::reply> answer_command(call asked, link::request_type what);
  task<http::reply> answer_port_forward(call asked);
  task<http::reply> answer_usage(bool as_summary);

  links::session_context context_;
  links::stats_collector stats_;
  const pod_controller* bound_;
  std::function<std::string()> render_metrics_;
  std::string address_;
  authenticator authenticator_;
  http::server listener_;
  certificates certificates_;
};

}  // namespace interlink::kubelet
