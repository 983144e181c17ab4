#pragma once

#include "container/protocol.hpp"

namespace interlink::container {

/// Whether the processes together hold more than the budget in memory that the kernel could not reclaim: anonymous and
/// shared memory, with pages that they share counted once, and the files in the pod's memory-backed folders.
bool exceeds(const std::vector<int>& processes, const memory_budget& budget);

}  // namespace interlink::container
