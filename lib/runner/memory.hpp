#pragma once

#include <cstdint>
#include <vector>

namespace interlink::runner {

/// Whether the processes together hold more than `limit` bytes that the kernel could not reclaim: anonymous and
/// shared memory, with pages that they share counted once.
bool uses_more_than(const std::vector<int>& processes, std::int64_t limit);

}  // namespace interlink::runner
