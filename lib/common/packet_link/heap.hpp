#pragma once

#include <malloc.h>

namespace interlink::packet_link {

/// Otherwise a busy link gives its buffers back to the kernel after each batch of packets, and faults them in again.
inline void keep_spare_heap() {
  constexpr int spare_bytes = 1 << 20;
  mallopt(M_TOP_PAD, spare_bytes);
  mallopt(M_MMAP_THRESHOLD, spare_bytes);
  mallopt(M_TRIM_THRESHOLD, 4 * spare_bytes);
}

}  // namespace interlink::packet_link
