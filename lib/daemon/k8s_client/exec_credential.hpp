#pragma once

#include "common/io/loop.hpp"
#include "daemon/k8s_client/access.hpp"

namespace interlink::k8s_client {

/// What an exec plugin has printed.
struct exec_credential {
  std::string token;
  tls::identity own;
  timestamp expires = INT64_MAX;
};

/// No message repeats any of `output`.
result<exec_credential> parse_exec_credential(std::string_view output, std::string_view api_version);
/// Runs the plugin with no stdin. Any failure is `fault::unavailable`.
task<result<exec_credential>> run_exec_plugin(exec_plugin plugin, duration limit = 30s);

}  // namespace interlink::k8s_client
