#include "cli/check_daemon_sets.hpp"

#include <set>

#include "cli/list_each.hpp"
#include "common/http_client/url.hpp"
#include "daemon/frontends/kubelet/pods/daemon_sets.hpp"

namespace interlink::cli {
namespace {

/// The command that keeps the DaemonSet off the node.
std::string patch_command(const field& daemon_set) {
  // The patch stands in a shell's single quotes. Names are the API server's, and need none.
  const auto patch = replace_all(to_text(kubelet::patch_to_keep_off(daemon_set)), "'", "\\u0027");
  const auto metadata = daemon_set["metadata"];
  return cat("kubectl patch daemonset ", metadata["name"].text(), " --namespace=", metadata["namespace"].text(),
             " --type=merge --patch='", patch, "'");
}

task<std::string> describe_waiting_daemon_set(k8s_client::client* api, std::string namespace_name, std::string name) {
  const auto path =
      cat("/apis/apps/v1/namespaces/", http_client::escape(namespace_name), "/daemonsets/", http_client::escape(name));
  const auto object = co_await api->get(path);
  const auto command = object.and_then(
      [](const json::value& read) { return try_parse([&] { return patch_command(field(read, "")); }); });
  const auto advice =
      cat(quote(cat(namespace_name, "/", name)), " has a pod on this node, and has not asked for a job\n",
          "Give its template the annotation ", kubelet::daemon_set_annotation, ": run, or keep it off");
  if (command) co_return cat(advice, ":\n", *command);
  co_return cat(advice, " with a node affinity.\nThere is no patch, since it cannot be read: ",
                one_line(command.error().message));
}

}  // namespace

task<result<strings>> find_waiting_daemon_sets(const config::settings* config) {
  const auto server = k8s_client::open_endpoint(config->kubernetes.value_or(config::kubernetes_settings{}).kubeconfig);
  if (!server) co_return std::unexpected(server.error());
  k8s_client::client api(**server, 1);

  std::set<std::pair<std::string, std::string>> owners;  // each a namespace and a name
  const auto add_owner = [&owners](const field& pod) {
    if (const auto owner = kubelet::daemon_set_without_opt_in(pod))
      owners.emplace(pod["metadata"]["namespace"].text(), (*owner)["name"].text());
  };
  const auto listed = co_await list_each(&api, "/api/v1", "pods", add_owner, "spec.nodeName=" + config->node.name);
  if (!listed) co_return std::unexpected(listed.error());

  strings found;
  for (const auto& [namespace_name, name] : owners)
    found.push_back(co_await describe_waiting_daemon_set(&api, namespace_name, name));
  co_return found;
}

}  // namespace interlink::cli
