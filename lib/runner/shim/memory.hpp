#pragma once

#include "runner/shim/protocol.hpp"

namespace interlink::shim {

held_memory memory_held_by(const std::vector<int>& processes, page_count how);
/// The size of the files in these memory-backed directories.
std::int64_t bytes_in_directories(const strings& directories);
/// What processes and files take together.
std::int64_t total_memory(held_memory processes, std::int64_t files);

/// What the processes hold that the kernel could not reclaim: anonymous and shared memory, with pages that they share
/// counted once, and the files in the pod's memory-backed directories.
std::int64_t memory_in_use(const std::vector<int>& processes, const memory_budget& budget);
/// Whether that is more than the budget.
bool exceeds(const std::vector<int>& processes, const memory_budget& budget);

}  // namespace interlink::shim
