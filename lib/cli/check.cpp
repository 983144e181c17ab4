#include <unistd.h>

#include <csignal>

#include "cli/check_daemon_sets.hpp"
#include "cli/check_job.hpp"
#include "cli/check_network.hpp"
#include "cli/check_service.hpp"
#include "cli/check_start.hpp"
#include "cli/commands.hpp"
#include "cli/serve/present_listeners.hpp"
#include "cli/terminal.hpp"
#include "cli/workspace.hpp"
#include "common/io/signals.hpp"
#include "daemon/frontends/kubelet/node/permissions.hpp"
#include "daemon/htcondor/capacity/collector.hpp"
#include "daemon/htcondor/capacity/object.hpp"
#include "daemon/htcondor/capacity/script.hpp"
#include "daemon/htcondor/schedd/runners.hpp"
#include "daemon/htcondor/tools/credential.hpp"
#include "daemon/links/credentials.hpp"

namespace interlink::cli {
namespace {

/// What was found. A failure's first line says what is wrong, and its second what to do.
using check_result = result<std::string>;

/// Prints one row for each check, and remembers whether any has failed.
class checklist {
 public:
  bool record(std::string_view subject, const check_result& found) {
    print_row(found ? "ok" : "FAIL", subject, found ? *found : found.error().message);
    failed_ = failed_ || !found;
    return found.has_value();
  }

  /// For a check that fails with `fault::unavailable` if it cannot tell.
  void record_or_skip(std::string_view subject, const check_result& found) {
    if (!found && found.error().kind == fault::unavailable) return print_row("skip", subject, found.error().message);
    record(subject, found);
  }

  static void print_row(std::string_view mark, std::string_view subject, std::string_view text) {
    auto head = cat(mark, std::string(6 - mark.size(), ' '), subject);
    constexpr std::size_t text_column = 19;
    head.resize(std::max(text_column, head.size() + 1), ' ');
    print(cat(head, replace_all(text, "\n", "\n" + std::string(head.size(), ' ')), "\n"));
  }

  [[nodiscard]] int exit_code() const { return failed_ ? 1 : 0; }

 private:
  bool failed_ = false;
};

check_result check_tools(bool remote) {
  strings missing{"condor_submit",  "condor_q",     "condor_rm",      "condor_status",
                  "condor_history", "condor_qedit", "condor_release", "condor_ping"};
  if (remote) missing.insert(missing.end(), {"condor_tail", "condor_transfer_data"});
  std::erase_if(missing, [](const std::string& tool) { return io::find_program(tool).has_value(); });
  if (missing.empty()) return "in " + io::parent_of(io::find_program("condor_submit").value_or(""));
  return fail(cat("not on PATH: ", join(missing, ", "), "\nInstall HTCondor's client tools, or add them to PATH."));
}

check_result check_runner(const config::settings& config, const std::string& runner) {
  const auto files = schedd::runners_to_send(config, runner);
  if (!files) return fail(files.error().message + "\nInstall it there, or set Job.RunnerPath.");
  if (files->empty()) return config.job.runner_path + " on the execute machines";
  for (const auto& file : *files) {
    if (access(file.c_str(), R_OK | X_OK) != 0) return fail(file + " cannot be read and run\nCorrect its mode.");
  }
  return join(*files, ", ");
}

/// What to correct: a key of the access point's entry, or else the flags.
std::string_view setting_of(const condor::client& tools, std::string_view key, std::string_view flags) {
  return tools.access_point().empty() ? flags : key;
}

/// The daemon leaves these to HTCondor, which says only that it cannot authenticate.
std::optional<std::string> check_ssl_files(const config::htcondor_settings& given) {
  for (const auto* path : {&given.proxy_file, &given.certificate_file, &given.key_file}) {
    if (path->empty()) continue;
    const auto content = io::read_file(*path);
    if (!content) return content.error().message;
    if (!content->contains("-----BEGIN")) return *path + " is not in PEM form";
  }
  if (given.ca_directory.empty() || io::is_directory(given.ca_directory)) return std::nullopt;
  return given.ca_directory + " is not a directory";
}

check_result check_credential(const condor::client& tools) {
  const auto& given = tools.settings();
  if (const auto error_message = condor::check_credential(given, wall_now())) {
    const auto setting = setting_of(tools, "TokenFile", "--token-file, --bearer-token-file, --proxy or --certfile");
    return fail(cat(*error_message, "\nRenew it, or correct ", setting, "."));
  }
  if (const auto error_message = check_ssl_files(given))
    return fail(*error_message + "\nCorrect --proxy, --certfile, --keyfile or --cadir.");
  strings files{given.token_file, given.bearer_token_file, given.proxy_file, given.certificate_file};
  std::erase(files, "");
  return files.empty() ? "none is given, so HTCondor's own configuration decides" : join(files, ", ");
}

task<check_result> check_collector(condor::client* tools, const config::settings* config) {
  capacity::collector source;
  std::vector pools{tools};
  const auto pool = co_await source.look(std::move(pools), config->inventory);
  if (!pool) co_return std::unexpected(pool.error());
  // A pool that grows on demand may well be empty.
  if (pool->machines.empty()) co_return "it answers, but " + capacity::explain_wait(*pool, {});
  const auto& total = pool->total.amounts;
  co_return cat("machines: ", pool->machines.size(), ", CPUs: ", total.cpus, ", memory: ", total.memory_mib,
                "Mi, GPUs: ", total.gpus);
}

task<check_result> check_schedd(condor::client* tools) {
  const std::string constraint = "false";
  const strings attributes{"ClusterId"};
  const condor::ad_sink ignore = [](const condor::ad& /*job*/) {};
  const auto queried = co_await tools->queue(constraint, attributes, ignore);
  if (!queried) co_return std::unexpected(queried.error());
  if (geteuid() == 0 && !tools->remote()) {
    co_return fail("it answers, but HTCondor takes no jobs from root\nRun the daemon as an ordinary user.");
  }
  if (const auto allowed = co_await tools->ping_for_write(); !allowed) co_return std::unexpected(allowed.error());
  co_return cat("it answers, and lets this user submit", tools->remote() ? "; jobs will be spooled" : "");
}

task<check_result> check_script(const condor::client* tools, const config::settings* config) {
  const auto found = co_await capacity::run_resource_script(config->capacity.script, tools->environment());
  if (found) co_return capacity::ping_json(*found);
  co_return fail(found.error().message + "\nClusterResourcesScript must print the ping's JSON within 10 s.");
}

/// `job` has no runner if there is none to send.
void check_access_point(checklist& list, const check_job& job, bool runs_job) {
  const auto* const config = job.config;
  condor::client tools(config->htcondor_for(job.access_point), job.directory, job.access_point.name);
  if (!tools.access_point().empty()) checklist::print_row("", "access point", tools.access_point());
  list.record("credential", check_credential(tools));
  if (!list.record("tools", check_tools(tools.remote()))) return;
  list.record("collector", io::run(check_collector(&tools, config)));
  if (!config->network.pod_cidr.empty())
    list.record_or_skip("pool addresses", io::run(check_range_in_pool(config, &tools)));
  const bool has_schedd = list.record("schedd", io::run(check_schedd(&tools)));
  const bool runs_the_script =
      !config->capacity.script.empty() && tools.access_point() == config->access_points[0].name;
  if (runs_the_script) list.record("script", io::run(check_script(&tools, config)));
  if (!runs_job) return;
  if (job.runner.empty() || !has_schedd) {
    checklist::print_row("skip", "runtime", "no job can be sent");
    return;
  }
  print_notice("waiting for a test job to run");
  const auto found = run_check_job(tools, job);
  list.record("runtime", found.runtime);
  if (found.link) list.record("link", *found.link);
}

/// What a test job is to call, if that can be known.
std::optional<plan::link_target> check_link(checklist& list, const config::settings& config) {
  const auto own = links::read_credentials(config.data_directory);
  if (!own && own.error().kind == fault::not_found) {
    checklist::print_row("skip", "link", "the daemon makes its certificate at its first start");
    return std::nullopt;
  }
  const auto target = own.and_then([&](const links::credentials& loaded) {
    return links::describe_target(*config.link, loaded, capacity::internal_address(config, io::own_addresses()));
  });
  list.record("link",
              target.transform([](const plan::link_target& where) { return "runners will call " + where.url; }));
  return target ? std::optional(*target) : std::nullopt;
}

/// Such a pod does no harm here, but it holds up its DaemonSet's rollouts.
void warn_of_daemon_sets(const config::settings* config) {
  const auto found = io::run(find_waiting_daemon_sets(config));
  if (!found)
    return checklist::print_row("skip", "daemon set",
                                "cannot list the node's pods: " + one_line(found.error().message));
  for (const auto& each : *found) checklist::print_row("warn", "daemon set", each);
}

void check_cluster_credential(checklist& list, const config::kubernetes_settings& settings) {
  constexpr duration min_life = 30min;
  constexpr duration min_life_without_warning = std::chrono::days(30);
  const auto end = cluster_credential_expiry(settings);
  if (!end) return;
  const auto seconds_left = *end - wall_now() / one_second;
  if (seconds_left >= min_life_without_warning / 1s) return;
  const auto message = cat("the credential of ", settings.kubeconfig, seconds_left > 0 ? " expires" : " expired",
                           " at ", format_time(*end * one_second), ", and the daemon cannot renew it\n",
                           "Run `join`, whose kubeconfig renews itself in a directory that the daemon can write.");
  if (seconds_left >= min_life / 1s) return checklist::print_row("warn", "kubernetes", message);
  list.record("kubernetes", fail(message));
}

/// `check` itself runs outside the unit's sandbox.
void check_sandbox(checklist& list, const config::settings& config) {
  const auto properties = io::run(daemon::show_unit("interlink-htcondor.service", std::string(sandbox_properties)));
  if (auto conflict = find_sandbox_conflict(properties, config)) list.record("service", fail(std::move(*conflict)));
}

void check_pool(checklist& list, const config::settings* config, const checked_daemon& checked,
                const check_options& options, const std::string& directory) {
  auto runner = io::parent_of(io::own_program()) + "/interlink-pod-runner";
  if (!list.record("runner", check_runner(*config, runner))) runner.clear();
  if (checked.is_service) check_sandbox(list, *config);
  list.record("start", io::run(check_start(&checked, directory)));
  if (config->kubernetes) check_cluster_credential(list, *config->kubernetes);
  if (config->kubernetes) list.record("kubernetes", io::run(kubelet::check_permissions(config)));
  if (config->kubernetes) warn_of_daemon_sets(config);
  if (!config->network.pod_cidr.empty()) {
    list.record_or_skip("pod network", io::run(check_range_in_cluster(config)));
    list.record_or_skip("agents", io::run(check_agents(config)));
  }

  if (checked.options.personal_pool) return checklist::print_row("skip", "pool", "the daemon starts a personal one");

  bool interrupted = false;
  std::vector<subscription> signals;
  for (const int signal : {SIGINT, SIGTERM}) {
    if (options.job) signals.push_back(io::subscribe_to_signal(signal, [&interrupted] { interrupted = true; }));
  }
  check_job job{
      .config = config, .runner = runner, .limit = 1s * options.timeout_seconds, .interrupted = [&interrupted] {
        return interrupted;
      }};
  if (config->link) job.link = check_link(list, *config);
  for (const auto& each : config->access_points) {
    job.access_point = each;
    job.directory = cat(directory, "/data.", each.name);
    if (const auto made = io::make_directories(job.directory); !made)
      list.record("workspace", std::unexpected(made.error()));
    if (!interrupted) check_access_point(list, job, options.job);
  }
}

}  // namespace

int check_setup(const check_options& options) {
  checklist list;
  const auto checked = find_checked_daemon(options);
  if (!checked) {
    list.record("service", std::unexpected(checked.error()));
    return list.exit_code();
  }
  if (!checked->origin.empty()) checklist::print_row(checked->is_service ? "ok" : "note", "service", checked->origin);
  for (const auto& warning : checked->warnings) checklist::print_row("warn", "service", warning);
  const auto loaded = config::load(checked->options.flags, io::environment());
  if (!loaded) {
    list.record("config", fail(loaded.error().message + "\nCorrect it, or name another file with --config."));
    return list.exit_code();
  }
  list.record("config",
              loaded->file.empty() ? "there is no ./SidecarConfig.yaml, so the defaults apply" : loaded->file);
  for (const auto& warning : loaded->warnings) checklist::print_row("warn", "config", warning);
  if (const auto& lines = loaded->python_plugin_lines; !lines.empty()) {
    const auto* const advice =
        "There is no Policy, so pods get no host mode, no shell annotations and no host path outside /cvmfs.\n"
        "To behave as the Python plugin does, the file needs these lines. The first gives every pod a shell.\n  ";
    checklist::print_row("note", "config", advice + join(lines, "\n  "));
  }
  const auto directory = workspace::make();
  if (!directory) return report_failure(directory.error().message);
  check_pool(list, &loaded->values, *checked, options, directory->path());
  return list.exit_code();
}

}  // namespace interlink::cli
