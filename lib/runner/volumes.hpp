#pragma once

#include "runner/job.hpp"

namespace interlink::runner {

/// Makes the job's own volumes, with their files.
result<> lay_out_volumes(const job& self);

struct bind {
  std::string source;
  std::string target;
  bool read_only = false;
};

/// What to bind for a container that starts now, outer mounts first. Missing sub-paths and mount points are made.
result<std::vector<bind>> resolve_mounts(const job& self, const plan::container& container);

}  // namespace interlink::runner
