#include "runner/network/hosts.hpp"

#include <algorithm>

namespace interlink::runner {

std::string hosts_file(const job& self, std::string_view machines_file) {
  const auto& plan = self.plan;
  // Programs tell by this heading that they run in a pod.
  auto text = cat("# Kubernetes-managed hosts file", plan.hostname.empty() ? " (host network)" : "", ".\n");
  text += "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";
  const bool has_machines_address = !plan.private_network && !plan.mesh && !self.address.empty();
  auto address = has_machines_address ? self.address : "127.0.0.1";
  if (const auto* const place = plan::cluster_network_of(plan)) address = place->address;
  if (!plan.hostname.empty()) {
    auto names = plan.hostname;
    if (names == plan.full_hostname) names.erase(std::min(names.find('.'), names.size()));
    if (!plan.full_hostname.empty()) names.insert(0, plan.full_hostname + "\t");
    text += cat(address, "\t", names, "\n");
  }
  if (!plan.host_aliases.empty()) text += "\n# Entries added by HostAliases.\n";
  for (const auto& alias : plan.host_aliases) {
    if (!alias.names.empty()) text += cat(alias.address, "\t", join(alias.names, "\t"), "\n");
  }
  if (!plan.private_network) text += cat("\n# From the execute machine\n", machines_file);
  return text;
}

}  // namespace interlink::runner
