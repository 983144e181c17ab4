#include "daemon/frontends/kubelet/node/permissions.hpp"

#include "daemon/k8s_client/client.hpp"

namespace interlink::kubelet {
namespace {

struct needed_right {
  std::string_view group;
  std::string_view resource;  // with its subresource
  std::string_view verbs;
  bool is_for_our_name = false;
};

/// conf/chart/templates/access.yaml grants these.
constexpr std::array needed_rights{needed_right{"", "nodes", "create"},
                                   needed_right{"", "nodes", "get update", true},
                                   needed_right{"", "nodes/status", "update", true},
                                   needed_right{"coordination.k8s.io", "leases", "create"},
                                   needed_right{"coordination.k8s.io", "leases", "get update", true},
                                   needed_right{"", "pods", "get list watch patch delete"},
                                   needed_right{"", "pods/status", "patch"},
                                   needed_right{"", "events", "create patch"},
                                   needed_right{"", "services", "list watch"},
                                   needed_right{"", "configmaps", "get"},
                                   needed_right{"", "secrets", "get"},
                                   needed_right{"", "serviceaccounts/token", "create"},
                                   needed_right{"authentication.k8s.io", "tokenreviews", "create"},
                                   needed_right{"authorization.k8s.io", "subjectaccessreviews", "create"}};

json::object review_of(const needed_right& right, std::string_view verb, std::string_view node) {
  auto subresource = right.resource;
  const auto resource = take_until(subresource, '/');
  const json::object attributes{{"group", right.group},
                                {"resource", resource},
                                {"subresource", subresource},
                                {"verb", verb},
                                {"name", right.is_for_our_name ? node : ""},
                                {"namespace", resource == "leases" ? "kube-node-lease" : ""}};
  return {{"spec", json::object{{"resourceAttributes", attributes}}}};
}

}  // namespace

task<result<std::string>> check_permissions(const config::settings* config) {
  const auto server = k8s_client::open_endpoint(config->kubernetes->kubeconfig);
  if (!server) co_return std::unexpected(server.error());
  k8s_client::client api(**server, 1);
  strings lacking;
  for (const auto& right : needed_rights) {
    for (const auto& verb : split(right.verbs, " ")) {
      const auto review = review_of(right, verb, config->node.name);
      const auto answer = co_await api.create("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review);
      const auto is_allowed = answer.and_then([](const json::value& object) {
        return try_parse([&] { return field(object, "")["status"]["allowed"].flag(); });
      });
      if (!is_allowed) co_return fail(is_allowed.error().message + "\nCheck Kubernetes.Kubeconfig.");
      if (!*is_allowed) lacking.push_back(cat(verb, " ", right.resource));
    }
  }
  if (lacking.empty())
    co_return http_client::authority((*server)->present_access().server) + " grants all that the node needs";
  co_return fail(
      cat("in some namespace, the credential may not: ", join(lacking, ", "), "\nApply the roles of conf/node."));
}

}  // namespace interlink::kubelet
