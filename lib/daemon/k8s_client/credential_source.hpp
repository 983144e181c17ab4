#pragma once

#include "daemon/k8s_client/exec_credential.hpp"

namespace interlink::k8s_client {

/// Gives an endpoint the credentials for each of its requests.
class credential_source {
 public:
  virtual ~credential_source() = default;

  /// `was_refused` says that the last response was a 401.
  virtual task<result<access>> get(bool was_refused) = 0;
};

/// Reads a kubeconfig again when its credentials are a minute old, or have been refused. Its exec plugin runs for one
/// caller at a time, and again when its credential has expired or has been refused.
class kubeconfig_source final : public credential_source {
 public:
  /// `first` is what `read_access` gives for the path. `min_pause` lies between two readings, and between two runs.
  kubeconfig_source(std::string path, access first, duration min_pause = 1s)
      : path_(std::move(path)), read_(std::move(first)), min_pause_(min_pause) {}

  task<result<access>> get(bool was_refused) override;

 private:
  task<> read_again();
  [[nodiscard]] bool is_run_due(bool was_refused) const;

  std::string path_;
  access read_;
  duration min_pause_;
  instant read_at_ = steady_now();
  std::optional<result<exec_credential>> printed_;  // by the last run of `read_.plugin`
  instant ran_at_;
  io::semaphore turn_{1};
};

}  // namespace interlink::k8s_client
