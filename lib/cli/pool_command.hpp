#pragma once

#include "cli/pool/spec.hpp"

namespace interlink::cli {

/// The flags of the `pool` commands.
struct pool_request {
  std::string spec_file;
  pool::spec_flags flags;
  bool wait = false;
  bool secret_only = false;
  bool discard_queue = false;
  int timeout_seconds = 600;
};

int print_pool_manifests(const pool_request& options);
int ensure_pool(const pool_request& options);

}  // namespace interlink::cli
