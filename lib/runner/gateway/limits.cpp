#include "runner/gateway/limits.hpp"

#include <sys/resource.h>

#include <algorithm>

namespace interlink::gateway {

limits fit_to_open_file_limit(limits wanted) {
  // For the containers' pipes, the link and sessions.
  constexpr std::size_t reserved = 512;
  const auto needed = 2 * (wanted.outgoing_connections + wanted.incoming_connections) + wanted.datagram_flows;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::min(std::max<rlim_t>(reserved + needed, files.rlim_cur), files.rlim_max);
  setrlimit(RLIMIT_NOFILE, &files);
  if (files.rlim_cur >= reserved + needed) return wanted;

  const auto available = std::max<std::size_t>(files.rlim_cur, 2 * reserved) - reserved;
  for (auto* bound : {&wanted.outgoing_connections, &wanted.incoming_connections, &wanted.datagram_flows})
    *bound = *bound * available / needed;
  return wanted;
}

}  // namespace interlink::gateway
