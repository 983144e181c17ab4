#include "plan/plan.hpp"

#include <algorithm>

#include "base/stored.hpp"

namespace interlink::plan {

std::string encode(const pod_plan& plan) { return stored::encode(plan); }

result<pod_plan> decode(std::string_view text) { return stored::decode_versioned<pod_plan>(text, format_version); }

bool daemon_may_probe(const pod_plan& plan, const container& probed) {
  const auto suits = [](const std::optional<kube::probe>& probe) {
    return !probe || (probe->action.kind != kube::mechanism::exec && probe->action.host.empty());
  };
  const auto& probes = probed.probes;
  return probed.part == kube::role::main && !plan.private_network && !plan.mesh && !plan.daemon_networks.empty() &&
         !probes.empty() && suits(probes.startup) && suits(probes.readiness) && suits(probes.liveness);
}

std::optional<std::string_view> local_source(std::string_view image) {
  for (const std::string_view scheme : {"docker-archive:", "oci-archive:", "oci:", "docker-daemon:", "file:"}) {
    if (image.starts_with(scheme)) return image.substr(scheme.size());
  }
  if (image.starts_with('/')) return image;
  return std::nullopt;
}

bool lies_below(std::string_view path, const strings& roots) {
  return std::ranges::any_of(roots, [&](std::string_view root) {
    return cat(path, "/").starts_with(cat(root.substr(0, root.find_last_not_of('/') + 1), "/"));
  });
}

}  // namespace interlink::plan
