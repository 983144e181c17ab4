#pragma once

#include "daemon/config/settings.hpp"
#include "daemon/k8s_client/client.hpp"
#include "daemon/server/server.hpp"

namespace interlink::kubelet {

/// Keeps the kubelet's port supplied with its own certificate, and with the authorities of its callers'.
class certificates {
 public:
  certificates(const config::settings& config, k8s_client::endpoint& server, http::server& listener,
               std::string address);

  /// Fails if a file that the settings name cannot be used.
  result<> start();

 private:
  /// Blocks. Leaves alone what the settings name no file for.
  result<> read_files(tls::identity& own, std::string& authorities) const;
  [[nodiscard]] std::string issued_path() const { return data_directory_ + "/kubelet-certificate.json"; }

  result<> install(tls::identity own, std::string authorities);
  task<> reload_periodically();
  task<result<std::string>> fetch_client_authorities();
  task<> renew_periodically();
  task<result<tls::identity>> request_certificate();

  config::kubernetes_settings settings_;
  std::string data_directory_;
  std::string node_;
  std::string address_;
  k8s_client::endpoint* server_;
  k8s_client::client api_;
  http::server* listener_;
  tls::identity own_;
  std::string authorities_;  // PEM; they sign the client certificates
  bool is_issued_ = false;   // `own_` comes from a CertificateSigningRequest
  io::task_group tasks_;
};

}  // namespace interlink::kubelet
