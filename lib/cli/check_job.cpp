#include "cli/check_job.hpp"

#include "common/io/system.hpp"
#include "common/util/log.hpp"
#include "common/util/stored.hpp"
#include "daemon/htcondor/schedd/condor_connection.hpp"
#include "daemon/htcondor/schedd/runners.hpp"
#include "daemon/jobs/pods/service.hpp"

namespace interlink::cli {
namespace {

constexpr const char* container_name = "check";
constexpr const char* link_container_name = "link";
constexpr std::string_view runtime_advice =
    "\nInstall Apptainer on the execute machines, with user namespaces or setuid, or set SingularityPath or "
    "CommandPrefix.";

/// The daemon's settings, as far as they can hold for a pod in host mode whose job must not outlast this program long.
config::settings settings_for_check(const check_job& job) {
  auto config = *job.config;
  config.policy.host_mode = true;
  config.access_points = {job.access_point};
  config.access_points.front().namespaces.clear();
  config.queue_poll_seconds = 1;
  config.delete_unasked_seconds = 0;
  const auto lifetime = job.limit / 1s + 60;
  auto& flavor = config.default_flavor.empty() ? config.job : config.flavors.at(config.default_flavor);
  flavor.submit_lines.push_back(cat("periodic_remove = time() - QDate > ", lifetime));
  flavor.submit_lines.push_back(cat("leave_in_queue = ($(leave_in_queue:false)) && time() - QDate <= ", lifetime));
  return config;
}

/// As much of a daemon as one pod needs.
struct check_daemon {
  check_daemon(const check_job& job, std::unique_ptr<store::data_directory> directory, condor::client& tools)
      : config(settings_for_check(job)),
        disk(std::move(directory)),
        pods(config, *disk, [this, &tools, runner = job.runner](const std::string& name) {
          return schedd::connect_through(tools, {disk->instance(), name, runner});
        }) {}

  config::settings config;
  std::unique_ptr<store::data_directory> disk;
  pods::service pods;
};

/// A container that calls the runner, which is its parent wherever that is installed.
json::object runner_call(std::string_view name, std::string_view command, const std::string& argument) {
  json::object container{{"name", name}, {"image", "host"}, {"command", json::array{"/bin/sh", "-c"}}};
  container["args"].emplace_array().emplace_back(cat("exec /proc/$PPID/exe ", command, " \"$ARGUMENT\""));
  container["env"].emplace_array().emplace_back(json::object{{"name", "ARGUMENT"}, {"value", argument}});
  return container;
}

result<plan::planned_pod> plan_check(const config::settings& config, const std::optional<plan::link_target>& link) {
  const auto& runtime = config.runtime.path.empty() ? config.runtime.name : config.runtime.path;
  json::object spec{{"restartPolicy", "Never"}};
  spec["containers"].emplace_array().emplace_back(runner_call(container_name, "check-runtime", runtime));
  if (link) {
    auto calling = runner_call(link_container_name, "check-link", stored::encode(*link));
    spec["initContainers"].emplace_array().emplace_back(std::move(calling));
  }
  const json::object pod{{"metadata", json::object{{"uid", io::random_hex(32)}, {"name", "interlink-check"}}},
                         {"spec", std::move(spec)}};
  auto unmapped = config;
  unmapped.runtime.image_overrides.clear();
  return plan::plan_pod(json::object{{"pod", pod}}, unmapped, wall_now());
}

task<std::string> log_of(pods::service* pods, std::string uid, std::string container) {
  pods::log_request request{.uid = std::move(uid), .container = std::move(container), .options = {.bytes = 4096}};
  const auto stream = co_await pods->logs(std::move(request));
  std::string text;
  while (stream) {
    const auto chunk = co_await (*stream)->next();
    if (!chunk) break;
    text += *chunk;
  }
  co_return one_line(text);
}

bool is_check_finished(const pods::container_status& container) {
  const bool is_spooling = container.message.contains("Spooling input");
  return container.end || container.reason == "JobLimitReached" || (container.reason == "JobHeld" && !is_spooling);
}

result<std::string> runtime_result(const pods::pod_status& pod, const std::string& output, duration limit) {
  const auto& container = pod.containers.back();
  const auto message = one_line(container.end ? pods::termination_message(*container.end) : container.message);
  const auto reason = container.end ? container.end->reason : container.reason;
  if (pod.phase == pods::pod_phase::succeeded) {
    return cat(output, " on ", pod.machine, pod.spooled ? "; the job was spooled" : "");
  }
  if (container.end && !output.empty()) return fail(cat("on ", pod.machine, ": ", output, runtime_advice));
  if (reason == "JobHeld")
    return fail(cat("the job was held: ", message, "\nCheck Job.SubmitLines, Job.RunnerPath and the site's rules."));
  if (container.end)
    return fail(
        cat(reason, ": ", message,
            "\nCheck CommandPrefix and Job.RunnerPath; the runner must be built for that machine's processor."));
  if (pod.job.empty())
    return fail(message + "\nCheck that this user may submit, and has room under the schedd's limits.");
  return fail(cat("job ", pod.job, reason == "JobQueued" ? " got no machine" : " did not end", " within ", limit / 1s,
                  " s: ", message,
                  "\nCheck Job.Requirements and Inventory.Exclude.Nodes, or give a busy pool a longer --timeout."));
}

result<std::string> link_result(const pods::pod_status& pod, const std::string& error_message, const std::string& url) {
  if (error_message.empty()) return cat(pod.machine, " reaches the daemon at ", url);
  return fail(cat("on ", pod.machine, ": ", error_message,
                  "\nCheck that the daemon is running, and Link.URL, Link.CAFile, Link.Proxy and the firewall."));
}

task<check_findings> run_pod(pods::service* pods, const check_job* job, plan::planned_pod planned) {
  const auto uid = planned.pod.id.uid;
  const auto deadline = steady_now() + job->limit;
  const auto created = co_await pods->create(jobs::make_spec(planned, wall_now()), planned.plan);
  const auto* const advice = "\nCheck that this user may submit, and the keys under Job in the config.";
  if (!created) co_return check_findings{fail(created.error().message + advice)};
  while (!is_check_finished(pods->status(uid)->containers.back()) && steady_now() < deadline) {
    if (job->interrupted()) co_return check_findings{fail("interrupted")};
    co_await io::sleep_for(100ms);
  }
  const auto status = *pods->status(uid);
  const auto output = co_await log_of(pods, uid, container_name);
  check_findings found{runtime_result(status, output, job->limit)};
  const auto& link_end = status.containers.front().end;
  if (job->link && link_end && link_end->code == 0) {
    const auto error_message = co_await log_of(pods, uid, link_container_name);
    found.link = link_result(status, error_message, job->link->url);
  }
  co_return found;
}

task<> delete_and_stop(pods::service* pods, std::string uid) {
  co_await pods->remove(uid, 0);
  for (const auto deadline = steady_now() + 30s; pods->status(uid) && steady_now() < deadline;)
    co_await io::sleep_for(50ms);
  co_await pods->stop();
}

}  // namespace

check_findings run_check_job(condor::client& tools, const check_job& job) {
  log::set_threshold(log::level::error);
  auto opened = io::run(store::data_directory::open(job.directory));
  if (!opened) return {std::unexpected(opened.error())};
  check_daemon daemon(job, std::move(*opened), tools);
  const auto planned = schedd::provide_runners(daemon.config, job.runner, job.directory)
                           .and_then([&] { return daemon.pods.start(); })
                           .and_then([&] { return plan_check(daemon.config, job.link); });
  if (!planned) return {std::unexpected(planned.error())};

  auto found = io::run(run_pod(&daemon.pods, &job, *planned));
  io::run(delete_and_stop(&daemon.pods, planned->pod.id.uid));
  return found;
}

}  // namespace interlink::cli
