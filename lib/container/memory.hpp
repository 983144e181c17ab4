#pragma once

#include "container/protocol.hpp"

namespace interlink::container {

/// What the processes hold that the kernel could not reclaim: anonymous and shared memory, with pages that they share
/// counted once, and the files in the pod's memory-backed folders.
std::int64_t memory_in_use(const std::vector<int>& processes, const memory_budget& budget);
/// Whether that is more than the budget.
bool exceeds(const std::vector<int>& processes, const memory_budget& budget);

}  // namespace interlink::container
