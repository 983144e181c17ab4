#include "daemon/frontends/kubelet/node/permissions.hpp"

#include "daemon/frontends/kubelet/node/node_certificate.hpp"

namespace interlink::kubelet {
namespace {

struct permission {
  std::string_view group;
  std::string_view resource;  // with its subresource
  std::string_view verbs;
  bool is_for_our_name = false;
  std::string_view namespace_name;  // empty: every one
  std::string_view name;
};

/// conf/chart/templates/access.yaml grants these.
constexpr std::array needed_permissions{
    permission{"", "nodes", "create"},
    permission{"", "nodes", "get update", true},
    permission{"", "nodes/status", "update", true},
    permission{"coordination.k8s.io", "leases", "create", false, "kube-node-lease"},
    permission{"coordination.k8s.io", "leases", "get update", true, "kube-node-lease"},
    permission{"", "pods", "get list watch patch delete"},
    permission{"", "pods/status", "patch"},
    permission{"", "events", "create patch"},
    permission{"", "services", "list watch"},
    permission{"", "persistentvolumeclaims", "get"},
    permission{"", "persistentvolumes", "get"},
    permission{"authentication.k8s.io", "tokenreviews", "create"},
    permission{"authorization.k8s.io", "subjectaccessreviews", "create"}};
/// And without a node certificate, these.
constexpr std::array administrator_permissions{permission{"", "configmaps", "get"}, permission{"", "secrets", "get"},
                                               permission{"", "serviceaccounts/token", "create"}};
constexpr permission signing_permission{"certificates.k8s.io", "certificatesigningrequests", "create get"};
constexpr permission client_authority_permission{.resource = "configmaps",
                                                 .verbs = "get",
                                                 .namespace_name = "kube-system",
                                                 .name = "extension-apiserver-authentication"};
/// The certificate's user has the first from the Node authorizer, and the second from the chart.
constexpr std::array certificate_permissions{
    signing_permission, permission{"certificates.k8s.io", "certificatesigningrequests/selfnodeclient", "create"}};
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

/// The result refers to `account`.
std::vector<permission> permissions_for(const config::settings& config, const k8s_client::access& account) {
  std::vector all(needed_permissions.begin(), needed_permissions.end());
  const bool has_certificate = uses_node_certificate(config, account);
  if (!has_certificate) all.insert(all.end(), administrator_permissions.begin(), administrator_permissions.end());
  if (has_certificate && config.kubernetes->client_ca_file.empty()) all.push_back(client_authority_permission);
  if (has_certificate || config.kubernetes->requests_certificate) all.push_back(signing_permission);
  if (const auto& own = account.renewed_account)
    all.push_back({"", "serviceaccounts/token", "create", false, own->namespace_name, own->name});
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
                                {"name", needed.is_for_our_name ? node : needed.name},
                                {"namespace", needed.namespace_name}};
  return {{"spec", json::object{{"resourceAttributes", attributes}}}};
}

/// Those that the credential lacks, in words.
task<result<strings>> missing_permissions(k8s_client::endpoint* server, std::vector<permission> permissions,
                                          std::string node) {
  k8s_client::client api(*server, 1);
  strings missing;
  for (const auto& needed : permissions) {
    for (const auto& verb : split(needed.verbs, " ")) {
      const auto review = review_of(needed, verb, node);
      const auto response = co_await api.create("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review);
      const auto is_allowed = response.and_then([](const json::value& object) {
        return try_parse([&] { return field(object, "")["status"]["allowed"].flag(); });
      });
      if (!is_allowed) co_return std::unexpected(is_allowed.error());
      if (!*is_allowed) missing.push_back(cat(verb, " ", needed.resource));
    }
  }
  co_return missing;
}

task<result<>> check_certificate_permissions(const config::settings* config, k8s_client::endpoint* account) {
  constexpr std::string_view advice = "\nRun `join` again, or start the daemon and run `approve` or `helm upgrade`.";
  auto own = load_node_certificate(*config);
  if (!own) co_return fail(cat(own.error().message, advice));
  const auto server = k8s_client::open_endpoint_as(*account, [&own] { return own; });
  const std::vector needed(certificate_permissions.begin(), certificate_permissions.end());
  const auto missing = co_await missing_permissions(server.get(), needed, config->node.name);
  if (!missing) co_return fail(cat("the node's certificate does not work: ", missing.error().message, advice));
  if (missing->empty()) co_return result<>();
  co_return fail(cat("the node's certificate may not: ", join(*missing, ", "),
                     "\nThe API server needs the Node authorizer, and the roles of the chart or of `join`."));
}

}  // namespace

task<result<std::string>> check_permissions(const config::settings* config) {
  const auto server = k8s_client::open_endpoint(config->kubernetes->kubeconfig);
  if (!server) co_return std::unexpected(server.error());
  const auto account = (*server)->present_access();
  const auto missing =
      co_await missing_permissions(server->get(), permissions_for(*config, account), config->node.name);
  if (!missing) co_return fail(missing.error().message + "\nCheck Kubernetes.Kubeconfig.");
  const bool has_certificate = uses_node_certificate(*config, account);
  if (!missing->empty()) {
    const bool lacks_secrets = std::ranges::contains(*missing, "get secrets");
    co_return fail(cat("in some namespace, the credential may not: ", join(*missing, ", "),
                       "\nApply the chart or conf/node, or run `join`.",
                       lacks_secrets ? " Their roles go with Kubernetes.NodeCertificate: true." : ""));
  }

  auto report = http_client::authority(account.server) + " grants all that the node needs";
  if (!has_certificate) co_return report;
  const auto works = co_await check_certificate_permissions(config, server->get());
  if (!works) co_return std::unexpected(works.error());
  const std::vector needless(administrator_permissions.begin(), administrator_permissions.end());
  const auto lacking = co_await missing_permissions(server->get(), needless, config->node.name);
  if (lacking && lacking->size() < needless.size()) report += ", and needless rights to Secrets, ConfigMaps or tokens";
  co_return report;
}

}  // namespace interlink::kubelet
