#include "cli/join.hpp"

#include <CLI/CLI.hpp>

#include "cli/join_approve.hpp"
#include "cli/join_node.hpp"
#include "cli/terminal.hpp"
#include "common/io/files.hpp"
#include "common/io/system.hpp"
#include "daemon/config/load.hpp"
#include "daemon/config/names.hpp"

namespace interlink::cli {
namespace {

/// The flags of `join` and of `approve`.
struct join_flags {
  config::flags daemon;
  std::string kubeconfig;
  std::string namespace_name = "interlink";
  strings former_nodes;
  std::string node = config::node_settings().name;
  std::string account = "htcondor-node";
  std::string binding;
  int signing_seconds = 60;
  int approval_seconds = 240;  // less than Helm waits for a hook
};

/// Looks where kubectl does. Empty stands for the pod's own service account.
result<std::string> administrators_kubeconfig_path(const std::string& given) {
  if (!given.empty()) return given;
  const auto listed = split(io::variable("KUBECONFIG"), ":");
  if (listed.size() > 1) return fail("KUBECONFIG names several files; choose one with --kubeconfig");
  if (!listed.empty()) return listed.front();
  auto usual = io::variable("HOME") + "/.kube/config";
  if (io::exists(usual)) return usual;
  if (!io::variable("KUBERNETES_SERVICE_HOST").empty()) return "";
  return fail(cat("there is no ", usual, "; give an administrator's kubeconfig with --kubeconfig"));
}

result<std::unique_ptr<k8s_client::endpoint>> open_administrators_endpoint(const join_flags& flags) {
  auto server = administrators_kubeconfig_path(flags.kubeconfig).and_then(k8s_client::open_endpoint);
  // The message names the daemon's setting.
  if (!server) return fail(replace_all(server.error().message, "Kubernetes.Kubeconfig: ", ""));
  return server;
}

int run_join(const join_flags& flags) {
  const auto loaded = config::load(flags.daemon, io::environment());
  if (!loaded) return report_failure(loaded.error().message);
  const auto server = open_administrators_endpoint(flags);
  if (!server) return report_failure(server.error().message);
  const join_request request{flags.namespace_name, flags.former_nodes, 1s * flags.signing_seconds};
  const auto joined = io::run(join_node(server->get(), &loaded->values, request));
  return joined ? 0 : report_failure(joined.error().message);
}

int run_approve(const join_flags& flags) {
  const auto server = open_administrators_endpoint(flags);
  if (!server) return report_failure(server.error().message);
  k8s_client::client api(**server, 1);
  const auto deadline = steady_now() + (1s * flags.approval_seconds);
  const auto expiry =
      io::run(approve_until_certified(&api, {flags.node, {flags.namespace_name, flags.account}, deadline}));
  if (expiry) print(cat("the node ", flags.node, " has a certificate until ", format_time(*expiry), "\n"));
  const int code = expiry ? 0 : report_failure(expiry.error().message);
  if (flags.binding.empty()) return code;

  const auto path = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/" + http_client::escape(flags.binding);
  const auto removed = io::run(api.remove(path, {}));
  return removed ? code : report_failure("cannot delete the ClusterRoleBinding: " + removed.error().message);
}

/// These names go into the policy's expressions and into paths.
std::string object_name_error(const std::string& name) {
  return config::is_dns_name(name) ? "" : quote(name) + " may hold only lower-case letters, digits, '-' and '.'";
}

void add_administrators_flags(CLI::App& command, join_flags& flags) {
  command.add_option("--kubeconfig", flags.kubeconfig, "An administrator's (default: KUBECONFIG, or ~/.kube/config)")
      ->type_name("FILE");
  command.add_option("--namespace", flags.namespace_name, "That of the daemon's account (default: interlink)")
      ->check(object_name_error)
      ->type_name("NAME");
}

}  // namespace

void add_join_commands(CLI::App& app, std::function<int()>& action) {
  const auto flags = std::make_shared<join_flags>();
  auto& joining = *app.add_subcommand("join", "Make the daemon's account in a cluster, and write its credential");
  joining.add_option("--config", flags->daemon.file, "The daemon's config file (default: ./SidecarConfig.yaml)")
      ->type_name("FILE");
  add_administrators_flags(joining, *flags);
  joining.add_option("--former-node", flags->former_nodes, "An earlier Node.Name that still has pods")
      ->take_all()
      ->check(object_name_error)
      ->type_name("NAME");
  joining.add_option("--timeout", flags->signing_seconds, "How long the cluster may take to sign (default: 60)")
      ->check(CLI::Range(1, 86400).description(""))
      ->type_name("SECONDS");
  joining.callback([flags, &action] { action = [flags] { return run_join(*flags); }; });

  auto& approving = *app.add_subcommand("approve", "Approve a daemon's request for its node's certificate");
  add_administrators_flags(approving, *flags);
  approving.add_option("--account", flags->account, "The daemon's ServiceAccount (default: htcondor-node)")
      ->check(object_name_error)
      ->type_name("NAME");
  approving.add_option("--node", flags->node, "Its Node.Name (default: htcondor)")
      ->check(object_name_error)
      ->type_name("NAME");
  approving.add_option("--timeout", flags->approval_seconds, "How long to wait for the daemon (default: 240)")
      ->check(CLI::Range(1, 86400).description(""))
      ->type_name("SECONDS");
  approving.add_option("--then-delete-binding", flags->binding, "The ClusterRoleBinding of the chart's hook")
      ->type_name("NAME");
  approving.callback([flags, &action] { action = [flags] { return run_approve(*flags); }; });
}

}  // namespace interlink::cli
