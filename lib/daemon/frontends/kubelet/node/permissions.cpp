#include "daemon/frontends/kubelet/node/permissions.hpp"

#include "daemon/k8s_client/client.hpp"

namespace interlink::kubelet {
namespace {

struct permission {
  std::string_view group;
  std::string_view resource;  // with its subresource
  std::string_view verbs;
  bool is_for_our_name = false;
};

/// conf/chart/templates/access.yaml grants these.
constexpr std::array needed_permissions{permission{"", "nodes", "create"},
                                        permission{"", "nodes", "get update", true},
                                        permission{"", "nodes/status", "update", true},
                                        permission{"coordination.k8s.io", "leases", "create"},
                                        permission{"coordination.k8s.io", "leases", "get update", true},
                                        permission{"", "pods", "get list watch patch delete"},
                                        permission{"", "pods/status", "patch"},
                                        permission{"", "events", "create patch"},
                                        permission{"", "services", "list watch"},
                                        permission{"", "configmaps", "get"},
                                        permission{"", "secrets", "get"},
                                        permission{"", "persistentvolumeclaims", "get"},
                                        permission{"", "persistentvolumes", "get"},
                                        permission{"", "serviceaccounts/token", "create"},
                                        permission{"authentication.k8s.io", "tokenreviews", "create"},
                                        permission{"authorization.k8s.io", "subjectaccessreviews", "create"}};
/// And with Network.PodCIDR, these.
constexpr std::array network_permissions{permission{"", "namespaces", "list watch"},
                                         permission{"", "nodes", "list watch"},
                                         permission{"discovery.k8s.io", "endpointslices", "list watch"},
                                         permission{"networking.k8s.io", "networkpolicies", "list watch"},
                                         permission{"networking.k8s.io", "servicecidrs", "list watch"}};
/// And with Policy.StorageClasses, these.
constexpr std::array provisioner_permissions{permission{"", "persistentvolumeclaims", "list watch"},
                                             permission{"", "persistentvolumes", "list watch create patch delete"},
                                             permission{"storage.k8s.io", "storageclasses", "get"}};

std::vector<permission> permissions_for(const config::settings& config) {
  std::vector all(needed_permissions.begin(), needed_permissions.end());
  if (!config.network.pod_cidr.empty()) all.insert(all.end(), network_permissions.begin(), network_permissions.end());
  if (!config.policy.storage_classes.empty())
    all.insert(all.end(), provisioner_permissions.begin(), provisioner_permissions.end());
  return all;
}

json::object review_of(const permission& needed, std::string_view verb, std::string_view node) {
  auto subresource = needed.resource;
  const auto resource = take_until(subresource, '/');
  const json::object attributes{{"group", needed.group},
                                {"resource", resource},
                                {"subresource", subresource},
                                {"verb", verb},
                                {"name", needed.is_for_our_name ? node : ""},
                                {"namespace", resource == "leases" ? "kube-node-lease" : ""}};
  return {{"spec", json::object{{"resourceAttributes", attributes}}}};
}

}  // namespace

task<result<std::string>> check_permissions(const config::settings* config) {
  const auto server = k8s_client::open_endpoint(config->kubernetes->kubeconfig);
  if (!server) co_return std::unexpected(server.error());
  k8s_client::client api(**server, 1);
  strings missing;
  const auto permissions = permissions_for(*config);
  for (const auto& needed : permissions) {
    for (const auto& verb : split(needed.verbs, " ")) {
      const auto review = review_of(needed, verb, config->node.name);
      const auto response = co_await api.create("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review);
      const auto is_allowed = response.and_then([](const json::value& object) {
        return try_parse([&] { return field(object, "")["status"]["allowed"].flag(); });
      });
      if (!is_allowed) co_return fail(is_allowed.error().message + "\nCheck Kubernetes.Kubeconfig.");
      if (!*is_allowed) missing.push_back(cat(verb, " ", needed.resource));
    }
  }
  if (missing.empty())
    co_return http_client::authority((*server)->present_access().server) + " grants all that the node needs";
  co_return fail(
      cat("in some namespace, the credential may not: ", join(missing, ", "), "\nApply the roles of conf/node."));
}

}  // namespace interlink::kubelet
