#include "daemon/config/sections.hpp"

namespace interlink::config {

void read_network_section(const entry& root, settings& config) {
  const auto source = root["Network"];
  config.network.is_host_by_default = source["Default"].choice({"own", "host"}) == "host";
  if (config.network.is_host_by_default && !config.policy.host_network)
    source["Default"].refuse("cannot be host while Policy.HostNetwork is false");
}

}  // namespace interlink::config
