#include "common/io/retry.hpp"

#include "common/io/system.hpp"

namespace interlink::io {

duration with_jitter(duration time) {
  const auto share = to_number(random_hex(2), 16).value_or(0);
  return (time / 2) + (time / 512 * share);
}

}  // namespace interlink::io
