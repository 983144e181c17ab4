#include "cli/check_job.hpp"

#include <list>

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

/// The site's settings, as far as they can hold for a pod in host mode whose job must not outlast this program long.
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

struct small_daemon {
  small_daemon(const check_job& job, std::unique_ptr<store::data_directory> directory, condor::client& tools)
      : config(settings_for_check(job)),
        disk(std::move(directory)),
        pods(config, *disk, [this, &tools, runner = job.runner](const std::string& name) {
          return schedd::connect_through(tools, {disk->instance(), name, runner});
        }) {}

  config::settings config;
  std::unique_ptr<store::data_directory> disk;
  pods::service pods;
};

/// A container that calls the runner, which is its parent wherever the site keeps that.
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

bool is_over(const pods::container_status& container) {
  const bool is_spooling = container.message.contains("Spooling input");
  return container.end || container.reason == "JobLimitReached" || (container.reason == "JobHeld" && !is_spooling);
}

result<std::string> judge(const pods::pod_status& pod, const std::string& output, duration limit) {
  const auto& container = pod.containers.back();
  const auto words = one_line(container.end ? pods::termination_message(*container.end) : container.message);
  const auto reason = container.end ? container.end->reason : container.reason;
  if (pod.phase == pods::pod_phase::succeeded) {
    return cat(output, " on ", pod.machine, pod.spooled ? "; the job was spooled" : "");
  }
  if (container.end && !output.empty()) return fail(cat("on ", pod.machine, ": ", output, runtime_advice));
  if (reason == "JobHeld")
    return fail(cat("the job was held: ", words, "\nCheck Job.SubmitLines, Job.RunnerPath and the site's rules."));
  if (container.end)
    return fail(
        cat(reason, ": ", words,
            "\nCheck CommandPrefix and Job.RunnerPath; the runner must be built for that machine's processor."));
  if (pod.job.empty())
    return fail(words + "\nCheck that this user may submit, and has room under the schedd's limits.");
  return fail(cat("job ", pod.job, reason == "JobQueued" ? " got no machine" : " did not end", " within ", limit / 1s,
                  " s: ", words,
                  "\nCheck Job.Requirements and Inventory.Exclude.Nodes, or give a busy pool a longer --timeout."));
}

result<std::string> judge_link(const pods::pod_status& pod, const std::string& error_message, const std::string& url) {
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
  while (!is_over(pods->status(uid)->containers.back()) && steady_now() < deadline) {
    if (job->interrupted()) co_return check_findings{fail("interrupted")};
    co_await io::sleep_for(100ms);
  }
  const auto status = *pods->status(uid);
  const auto output = co_await log_of(pods, uid, container_name);
  check_findings found{judge(status, output, job->limit)};
  const auto& link_end = status.containers.front().end;
  if (job->link && link_end && link_end->code == 0) {
    const auto error_message = co_await log_of(pods, uid, link_container_name);
    found.link = judge_link(status, error_message, job->link->url);
  }
  co_return found;
}

}  // namespace

task<check_findings> run_check_job(condor::client* tools, check_job job) {
  log::set_threshold(log::level::error);
  auto opened = co_await store::data_directory::open(job.directory);
  if (!opened) co_return check_findings{std::unexpected(opened.error())};
  // Never destroyed, like the loop: their coroutines are still suspended when the process exits.
  static auto* const daemons = new std::list<small_daemon>;
  auto& daemon = daemons->emplace_back(job, std::move(*opened), *tools);
  auto* const pods = &daemon.pods;
  const auto planned = schedd::provide_runners(daemon.config, job.runner, job.directory)
                           .and_then([&] { return pods->start(); })
                           .and_then([&] { return plan_check(daemon.config, job.link); });
  if (!planned) co_return check_findings{std::unexpected(planned.error())};

  const auto found = co_await run_pod(pods, &job, *planned);
  const auto& uid = planned->pod.id.uid;
  co_await pods->remove(uid, 0);
  for (const auto deadline = steady_now() + 30s; pods->status(uid) && steady_now() < deadline;)
    co_await io::sleep_for(50ms);
  co_await pods->stop();
  co_return found;
}

}  // namespace interlink::cli
