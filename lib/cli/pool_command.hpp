#pragma once

#include "pool/spec.hpp"

namespace interlink::cli {

struct pool_options {
  std::string spec_file;
  pool::spec_flags flags;
  bool wait = false;
  bool secret_only = false;
  int timeout_seconds = 600;
};

int print_pool_manifests(const pool_options& options);
int ensure_pool(const pool_options& options);

}  // namespace interlink::cli
