#include "cli/main.hpp"

#include <CLI/CLI.hpp>
#include <csignal>

#include "agent/agent.hpp"
#include "cli/check_start.hpp"
#include "cli/commands.hpp"
#include "cli/join.hpp"
#include "cli/leave.hpp"
#include "cli/pool_command.hpp"
#include "cli/serve/logging.hpp"
#include "cli/serve/serve.hpp"
#include "cli/terminal.hpp"
#include "common/io/system.hpp"
#include "daemon/htcondor/capacity/discover.hpp"

namespace interlink::cli {
namespace {

constexpr int usage_error = 2;

void add_daemon_flags(CLI::App& command, config::flags& flags) {
  command.add_option("--config", flags.file, "The config file (default: ./SidecarConfig.yaml, if there is one)")
      ->type_name("FILE");
  command
      .add_option_function<int>(
          "--port", [&flags](int port) { flags.port = port; }, "The daemon's port, over SIDECARPORT and SidecarPort")
      ->check(CLI::Range(1, 65535).description(""))
      ->type_name("PORT");
}

void add_htcondor_flags(CLI::App& command, config::htcondor_settings& pool) {
  const auto add = [&](const char* name, const char* type, std::string& target, const char* help) {
    command.add_option(name, target, help)->type_name(type)->group("HTCondor");
  };
  add("--condor-config", "FILE", pool.config_file, "HTCondor's configuration (CONDOR_CONFIG)");
  add("--collector-host", "HOST", pool.collector_host, "The pool's collector");
  add("--schedd-host", "NAME", pool.schedd_host, "A remote schedd; with --collector-host, jobs are spooled to it");
  add("--schedd-name", "NAME", pool.schedd_name, "The schedd's name (SCHEDD_NAME)");
  add("--auth-method", "LIST", pool.auth_method, "Authentication methods, such as IDTOKENS, SCITOKENS or SSL");
  add("--token-file", "FILE", pool.token_file, "An HTCondor IDTOKEN");
  add("--bearer-token-file", "FILE", pool.bearer_token_file, "A SciToken or WLCG token");
  add("--cadir", "DIRECTORY", pool.ca_directory, "The trusted certificate authorities, for SSL");
  add("--certfile", "FILE", pool.certificate_file, "The client's certificate, for SSL");
  add("--keyfile", "FILE", pool.key_file, "The client's key, for SSL");
  add("--proxy", "FILE", pool.proxy_file, "An X.509 proxy");
  add("--debug", "LEVEL", pool.tool_debug, "The tools' debug level (TOOL_DEBUG)");
}

void add_serve_flags(CLI::App& command, daemon::serve_options& options) {
  add_daemon_flags(command, options.flags);
  command.add_flag("--personal-pool", options.personal_pool,
                   "Run jobs on a one-machine pool that ends with the daemon");
  command.add_flag("--dummy-job", "Accepted for the Python plugin's sake, and unused");
  add_htcondor_flags(command, options.flags.htcondor);
  // An empty group is left out of the help.
  command.add_option("--rehearse-in", options.rehearsal_directory)->group("");
  command.add_flag("--rehearse-service", options.rehearses_service)->group("");
}

result<daemon::serve_options> parse_serve_flags(const strings& arguments) {
  daemon::serve_options options;
  CLI::App app;
  app.option_defaults()->take_last();
  add_serve_flags(app, options);
  add_serve_flags(*app.add_subcommand("serve"), options);
  try {
    app.parse(strings(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::ParseError& failure) {
    return fail(failure.what());
  }
  return options;
}

/// The flags with a value that were given to `command` and that `serve`, which is `app` itself, has too.
strings given_serve_flags(const CLI::App& app, const CLI::App& command) {
  strings arguments;
  for (const auto* level : {&app, &command}) {
    for (const auto* option : level->parse_order()) {
      const bool is_wanted = option->get_expected_min() > 0 && app.get_option_no_throw(option->get_name()) != nullptr;
      if (is_wanted) arguments.insert(arguments.end(), {option->get_name(), option->results().back()});
    }
  }
  return arguments;
}

/// What the command line has chosen. CLI11 fills the options, then calls the callback that sets `action`.
struct invocation {
  daemon::serve_options serving;
  run_options running;
  check_options checking;
  pool_request pooling;
  delete_options deleting;
  leave_options leaving;
  exec_options executing;
  forward_options forwarding;
  agent::options routing;
  bool as_json = false;
  std::string sysfs = "/sys";
  strings storage_classes;
  std::function<int()> action;

  /// The daemon has warned of unknown keys already, so its clients do not.
  void act_with_settings(std::function<int(const config::settings&)> command) {
    action = [this, command = std::move(command)] {
      const auto loaded = config::load(serving.flags, io::environment());
      return loaded ? command(loaded->values) : report_failure(loaded.error().message);
    };
  }
};

void add_run_command(CLI::App& app, invocation& call) {
  auto& command = *app.add_subcommand("run", "Run a pod through the daemon, show its logs, and exit with its result");
  command.add_option("manifests", call.running.manifests, "One Pod, and its ConfigMaps and Secrets; - is stdin")
      ->required()
      ->take_all()
      ->type_name("FILE");
  add_daemon_flags(command, call.serving.flags);
  command.add_option("--wait-for-daemon", call.running.wait_for_daemon_seconds, "Wait for a daemon that is starting")
      ->check(CLI::Range(0, 86400).description(""))
      ->type_name("SECONDS");
  command.callback(
      [&call] { call.act_with_settings([&call](const auto& config) { return run_pod(config, call.running); }); });
}

void add_pods_command(CLI::App& app, invocation& call) {
  auto& command = *app.add_subcommand("pods", "List the daemon's pods");
  add_daemon_flags(command, call.serving.flags);
  command.add_flag("--json", call.as_json, "Print the answer of GET /pods");
  command.callback(
      [&call] { call.act_with_settings([&call](const auto& config) { return list_pods(config, call.as_json); }); });
}

void add_delete_command(CLI::App& app, invocation& call) {
  auto& command = *app.add_subcommand("delete", "Delete pods whose delete interLink has lost, with their jobs");
  auto* named = command.add_option("pods", call.deleting.pods, "Each as NAMESPACE/NAME or by its UID")
                    ->take_all()
                    ->type_name("POD");
  command.add_flag("--unasked", call.deleting.unasked, "All that nobody has asked about for a while")->excludes(named);
  add_daemon_flags(command, call.serving.flags);
  command.callback(
      [&call] { call.act_with_settings([&call](const auto& config) { return delete_pods(config, call.deleting); }); });
}

/// It finds the daemon's flags as `check` does, so that it asks the same schedd as the service.
int leave_as_checked(const invocation& call) {
  const auto loaded = find_checked_daemon(call.checking).and_then([](const checked_daemon& found) {
    for (const auto& warning : found.warnings) print_notice(warning);
    return config::load(found.options.flags, io::environment());
  });
  return loaded ? leave(loaded->values, call.leaving) : report_failure(loaded.error().message);
}

void add_leave_command(CLI::App& app, invocation& call) {
  auto& command = *app.add_subcommand("leave", "Remove the daemon's pods and jobs for good, and its Node");
  add_daemon_flags(command, call.serving.flags);
  add_leave_flags(command, call.leaving);
  add_htcondor_flags(command, call.serving.flags.htcondor);
  command.callback([&call, &app, &command] {
    call.checking.daemon_arguments = given_serve_flags(app, command);
    call.checking.parse_serve_flags = parse_serve_flags;
    call.action = [&call] { return leave_as_checked(call); };
  });
}

void add_exec_command(CLI::App& app, invocation& call) {
  auto& options = call.executing;
  auto& command = *app.add_subcommand("exec", "Run a command in a running pod, and exit with its code");
  command.add_option("pod", options.pod, "As NAMESPACE/NAME or by its UID")->required()->type_name("POD");
  command.footer("The command comes last, after --");
  command.add_option("-c,--container", options.container, "Which container (default: the first)")->type_name("NAME");
  command.add_flag("-i,--stdin", options.input, "Pass stdin on");
  command.add_flag("-t,--tty", options.terminal, "Give the command a terminal");
  add_daemon_flags(command, call.serving.flags);
  command.callback(
      [&call] { call.act_with_settings([&call](const auto& config) { return exec_in_pod(config, call.executing); }); });
}

void add_port_forward_command(CLI::App& app, invocation& call) {
  auto& options = call.forwarding;
  auto& command = *app.add_subcommand("port-forward", "Join ports of 127.0.0.1 to those of a running pod");
  command.add_option("pod", options.pod, "As NAMESPACE/NAME or by its UID")->required()->type_name("POD");
  command.add_option("ports", options.ports, "Each as PORT or LOCAL:PORT")->required()->take_all()->type_name("PORTS");
  add_daemon_flags(command, call.serving.flags);
  command.callback([&call] {
    call.act_with_settings([&call](const auto& config) { return forward_ports(config, call.forwarding); });
  });
}

void add_check_command(CLI::App& app, invocation& call) {
  auto& command = *app.add_subcommand("check", "Test the config, the daemon's start, the credential and the pool");
  add_daemon_flags(command, call.serving.flags);
  command.add_flag("--job", call.checking.job, "Also test the container runtime, with a job");
  command.add_option("--timeout", call.checking.timeout_seconds, "How long that job may take (default: 300)")
      ->check(CLI::Range(1, 86400).description(""))
      ->type_name("SECONDS");
  add_htcondor_flags(command, call.serving.flags.htcondor);
  command.callback([&call, &app, &command] {
    call.checking.daemon_arguments = given_serve_flags(app, command);
    call.checking.parse_serve_flags = parse_serve_flags;
    call.action = [&call] { return check_setup(call.checking); };
  });
}

int print_discovery(const invocation& call) {
  const auto attributes = capacity::discover(call.sysfs, call.storage_classes);
  if (!attributes) return report_failure(attributes.error().message);
  print(*attributes);
  return 0;
}

void add_inventory_command(CLI::App& app, invocation& call) {
  auto& command = *app.add_subcommand("inventory", "List the pool's machines and their hardware");
  add_daemon_flags(command, call.serving.flags);
  command.add_flag("--json", call.as_json, "Print the answer of GET /inventory");
  add_htcondor_flags(command, call.serving.flags.htcondor);
  auto& discover = *command.add_subcommand("discover", "Print this machine's hardware as attributes for STARTD_CRON");
  discover.add_option("--sysfs", call.sysfs, "Where sysfs is mounted (default: /sys)")->type_name("DIRECTORY");
  discover.add_option("--storage-class", call.storage_classes, "A class to list beside those of the local disks")
      ->take_all()
      ->type_name("NAME");
  command.callback([&call, &discover] {
    call.act_with_settings([&call](const auto& config) { return show_inventory(config, call.as_json); });
    if (discover.parsed()) call.action = [&call] { return print_discovery(call); };
  });
}

void add_pool_spec_flags(CLI::App& command, pool_request& options) {
  auto& flags = options.flags;
  command.add_option("--spec", options.spec_file, "The pool's spec; the flags below override it")->type_name("FILE");
  command.add_option("--name", flags.name, "The pool's name")->type_name("NAME");
  command.add_option("--size", flags.size, "How many execute nodes (default: 1)")->type_name("COUNT");
  command.add_option("--namespace", flags.namespace_name, "Its namespace (default: kubectl's)")->type_name("NAME");
  command.add_option("--image", flags.image, "The image of the roles that name none")->type_name("IMAGE");
  command.add_option("--workload", flags.workload, "jobset (the default) or statefulset")->type_name("KIND");
  command.add_flag("--ephemeral-queue", flags.ephemeral_queue, "Make no claim; a new submit pod then loses all jobs");
}

void add_pool_command(CLI::App& app, invocation& call) {
  auto& command = *app.add_subcommand("pool", "Run an HTCondor pool on Kubernetes")->require_subcommand(1);
  auto& manifests = *command.add_subcommand("manifests", "Print the pool's manifests, without its Secret");
  add_pool_spec_flags(manifests, call.pooling);
  manifests.callback([&call] { call.action = [&call] { return print_pool_manifests(call.pooling); }; });

  auto& ensure = *command.add_subcommand("ensure", "Make the cluster match the spec, through kubectl");
  add_pool_spec_flags(ensure, call.pooling);
  ensure.add_flag("--discard-queue", call.pooling.discard_queue, "Replace the submit pod even if its jobs go with it");
  auto* wait = ensure.add_flag("--wait", call.pooling.wait, "Show progress until the pool is ready");
  ensure.add_option("--timeout", call.pooling.timeout_seconds, "How long --wait waits (default: 600)")
      ->check(CLI::Range(1, 86400).description(""))
      ->type_name("SECONDS");
  ensure
      .add_flag("--secret-only", call.pooling.secret_only, "Make only the Secret, for use with the printed manifests")
      ->excludes(wait);
  ensure.callback([&call] { call.action = [&call] { return ensure_pool(call.pooling); }; });
}

int run_network_agent(const agent::options& options) {
  daemon::start_logging({});
  return agent::run(options);
}

void add_network_agent_command(CLI::App& app, invocation& call) {
  auto& options = call.routing;
  auto& command = *app.add_subcommand("network-agent", "Join this node of the cluster to the pods of the pools");
  command.add_option("--kubeconfig", options.kubeconfig, "One with a token (default: the pod's service account)")
      ->type_name("FILE");
  command.add_option("--node-name", options.node_name, "This machine's Node (default: NODE_NAME)")->type_name("NAME");
  command.add_option("--pool-node", options.pool_node, "The Node of the one pool to join (default: every pool)")
      ->type_name("NAME");
  command.callback([&call] { call.action = [&call] { return run_network_agent(call.routing); }; });
}

}  // namespace

int main(int argc, char** argv) {
  (void)std::signal(SIGPIPE, SIG_IGN);
  CLI::App app("Runs Kubernetes pods as HTCondor jobs, behind interLink or as a node of its own.",
               "interlink-htcondor");
  app.set_version_flag("--version", "interlink-htcondor " INTERLINK_VERSION);
  app.option_defaults()->take_last();
  app.require_subcommand(0, 1);

  invocation call;
  call.action = [&call] { return daemon::serve(call.serving); };
  add_serve_flags(app, call.serving);
  add_serve_flags(*app.add_subcommand("serve", "Run the daemon (the default)"), call.serving);
  add_run_command(app, call);
  add_pods_command(app, call);
  add_delete_command(app, call);
  add_leave_command(app, call);
  add_exec_command(app, call);
  add_port_forward_command(app, call);
  add_check_command(app, call);
  add_join_commands(app, call.action);
  add_inventory_command(app, call);
  add_pool_command(app, call);
  add_network_agent_command(app, call);
  // CLI11 would take a word of the command that is in brackets for a list.
  const std::span arguments(argv, static_cast<std::size_t>(argc));
  const auto dashes = std::ranges::find(arguments, std::string_view("--"));
  const bool has_command = dashes != arguments.end() && std::string_view(arguments[1]) == "exec";
  if (has_command) call.executing.command.assign(dashes + 1, arguments.end());
  try {
    app.parse(has_command ? static_cast<int>(dashes - arguments.begin()) : argc, argv);
  } catch (const CLI::ParseError& failure) {
    return app.exit(failure) == 0 ? 0 : usage_error;
  }
  return call.action();
}

}  // namespace interlink::cli
