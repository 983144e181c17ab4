#pragma once

#include "daemon/config/settings.hpp"
#include "daemon/k8s_client/client.hpp"
#include "daemon/server/server.hpp"

namespace interlink::kubelet {

/// Keeps the kubelet's port supplied with its own certificate, and with the authorities of its callers'.
/// It lives as long as the loop runs.
class certificates {
 public:
  certificates(const config::settings& config, k8s_client::endpoint& server, http::server& port, std::string address);

  /// Fails if a file that the settings name cannot be used.
  result<> start();

 private:
  /// These two block.
  result<> read_files(tls::identity& own, std::string& authorities) const;
  [[nodiscard]] std::string issued_path() const { return data_directory_ + "/kubelet-certificate.json"; }

  result<> use(tls::identity own, std::string authorities);
  task<> keep_fresh();
  task<result<std::string>> authorities_of_the_cluster();
  task<> keep_certified();
  task<result<tls::identity>> request_certificate();

  config::kubernetes_settings settings_;
  std::string data_directory_;
  std::string node_;
  std::string address_;
  k8s_client::endpoint* server_;
  k8s_client::client api_;
  http::server* port_;
  tls::identity own_;
  std::string authorities_;
  bool is_issued_ = false;
};

}  // namespace interlink::kubelet
