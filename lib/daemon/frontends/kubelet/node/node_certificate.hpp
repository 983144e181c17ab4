#pragma once

#include "common/io/task_group.hpp"
#include "daemon/config/settings.hpp"
#include "daemon/k8s_client/client.hpp"

namespace interlink::kubelet {

/// On the Node: when the certificate ends with which the daemon has written this. `approve` waits for it.
inline constexpr std::string_view certificate_expiry_annotation = "htcondor-job.vk.io/certificate-expires";

bool uses_node_certificate(const config::settings& config, const k8s_client::access& account);
std::string node_certificate_path(const config::settings& config);
/// What the data directory has. Fails, with the cause, unless that is for Node.Name and has not expired. It blocks.
result<tls::identity> load_node_certificate(const config::settings& config);
/// A moment between 70% and 90% of the certificate's life, which is the same after a restart.
timestamp node_certificate_renewal_time(std::string_view certificate);

/// Gets and renews the client certificate of system:node:NAME. With that, the API server hands out the Secrets,
/// ConfigMaps and tokens of the node's own pods, and no others.
///
/// A renewal is asked for with the certificate itself, which the cluster approves unaided. If there is none that works,
/// the account asks, and somebody has to approve that.
class node_certificate {
 public:
  node_certificate(const config::settings& config, k8s_client::endpoint& account);

  /// Nothing is requested before `await_lease` returns, so never in the name of a real machine.
  void start(std::function<task<>()> await_lease);
  /// The API server, called with the certificate. Without one, each call fails as `fault::unavailable` and says why.
  [[nodiscard]] k8s_client::endpoint& server() const { return *server_; }

 private:
  [[nodiscard]] bool has_valid_certificate() const { return wall_now() < expires_; }
  [[nodiscard]] result<tls::identity> present_identity() const;
  void install(tls::identity own);
  task<> run();
  task<result<>> announce();
  task<result<>> replace(bool is_renewal);

  const config::settings* config_;
  std::string node_;
  std::string path_;
  tls::identity own_;
  timestamp expires_ = 0;
  std::string request_name_;  // of the account's request, while that is pending
  std::function<task<>()> await_lease_;
  std::unique_ptr<k8s_client::endpoint> server_;
  k8s_client::client account_api_;
  k8s_client::client node_api_;
  io::task_group tasks_;
};

}  // namespace interlink::kubelet
