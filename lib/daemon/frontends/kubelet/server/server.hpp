#pragma once

#include "daemon/frontends/kubelet/server/authenticator.hpp"
#include "daemon/frontends/kubelet/server/certificates.hpp"
#include "daemon/frontends/kubelet/pods/pod_controller.hpp"
#include "daemon/links/stats_collector.hpp"

namespace interlink::kubelet {

/// The listener that the API server calls for logs, exec and port-forward. It lives as long as the loop runs.
class port {
 public:
  port(reach::gateway way, apiserver::endpoint& server, const pod_keeper& bound,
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
  task<http::reply> answer_command(call asked, link::purpose what);
  task<http::reply> answer_port_forward(call asked);
  task<http::reply> answer_usage(bool as_summary);

  reach::gateway way_;
  reach::meter meter_;
  const pod_keeper* bound_;
  std::function<std::string()> render_metrics_;
  std::string address_;
  callers callers_;
  http::server listener_;
  certificates certificates_;
};

}  // namespace interlink::kubelet
