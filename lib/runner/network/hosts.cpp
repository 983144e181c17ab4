#include "runner/network/hosts.hpp"

namespace interlink::runner {

std::string hosts_file(const job& self, std::string_view machines_file) {
  const auto& plan = self.plan;
  std::string text = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";
  const bool has_machines_address = !plan.private_network && !plan.mesh && !self.address.empty();
  auto address = has_machines_address ? self.address : "127.0.0.1";
  if (const auto* const place = plan::cluster_network_of(plan)) address = place->address;
  if (!plan.hostname.empty()) {
    const auto names = plan.full_hostname.empty() ? plan.hostname : cat(plan.full_hostname, "\t", plan.hostname);
    text += cat(address, "\t", names, "\n");
  }
  for (const auto& alias : plan.host_aliases) {
    if (!alias.names.empty()) text += cat(alias.address, "\t", join(alias.names, "\t"), "\n");
  }
  if (!plan.private_network) text += cat("\n# From the execute machine\n", machines_file);
  return text;
}

}  // namespace interlink::runner
