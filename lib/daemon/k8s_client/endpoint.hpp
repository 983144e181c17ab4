#pragma once

#include "common/http_client/client.hpp"
#include "daemon/k8s_client/access.hpp"
#include "daemon/tls/connection.hpp"

namespace interlink::k8s_client {

/// The API server, and the credentials for it as they rotate. It lives as long as the loop runs.
class endpoint {
 public:
  /// Fails if the credentials cannot be read or used. The server need not be up.
  static result<std::unique_ptr<endpoint>> open(std::string kubeconfig);

  /// Reads the credentials again if they are a minute old, or have been refused.
  task<> refresh();
  [[nodiscard]] task<result<std::shared_ptr<io::connection>>> connect() const;
  [[nodiscard]] http_client::request request_for(std::string method, const std::string& path) const;
  /// Takes the status of each answer, or 0 and the cause where none came, for the log and the metrics.
  void note(std::string_view method, unsigned status, std::string_view error_message);

  /// Whether the last call, of any client, went unanswered or had its credential refused.
  [[nodiscard]] bool is_failing() const { return is_failing_; }
  /// Rises when a connection that was made earlier would show an old certificate.
  [[nodiscard]] std::uint32_t generation() const { return generation_; }
  [[nodiscard]] const access& present_access() const { return access_; }

 private:
  explicit endpoint(std::string kubeconfig) : kubeconfig_(std::move(kubeconfig)) {}
  result<> adopt(access found);

  std::string kubeconfig_;
  access access_;
  tls::context tls_;
  std::uint32_t generation_ = 0;
  instant read_at_ = steady_now();
  bool is_refused_ = false;
  bool is_failing_ = false;
};

}  // namespace interlink::k8s_client
