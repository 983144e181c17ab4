#pragma once

#include "common/plan/plan.hpp"

namespace interlink::plan {

inline constexpr std::size_t max_ephemeral_containers = 32;

/// What a pod of the node is now, for a runner that has its plan. Each update is whole, so a lost one needs no repair.
/// It is sent as JSON (common/util/stored.hpp), and holds secrets.
struct pod_update {
  std::uint32_t attempt = 0;  // of the runner that it is for
  std::uint32_t answers = 0;  // see `journal::update_state::wanted`
  /// Of the parts of the pod's spec that can be edited. 0 if the daemon could not read the pod: then nothing changes.
  std::uint64_t fingerprint = 0;
  timestamp deadline = 0;
  std::int64_t memory_limit = 0;
  std::string infeasible_resize;      // why the limits are to stay as they are
  std::vector<container> containers;  // those of the plan, and then the ephemeral ones
  strings finished;                   // the ephemeral containers that have run in an earlier attempt
  strings notices;                    // as in the plan
};
BOOST_DESCRIBE_STRUCT(pod_update, (),
                      (attempt, answers, fingerprint, deadline, memory_limit, infeasible_resize, containers, finished,
                       notices))

}  // namespace interlink::plan
