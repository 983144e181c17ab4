#include "cli/check_job.hpp"

#include <list>

#include "common/util/log.hpp"
#include "common/util/stored.hpp"
#include "common/io/system.hpp"
#include "daemon/jobs/pods/service.hpp"
#include "daemon/htcondor/schedd/condor_connection.hpp"
#include "daemon/htcondor/schedd/runners.hpp"

namespace interlink::cli {
namespace {

constexpr const char* container_name = "check";
constexpr const char* link_container_name = "link";
constexpr std::string_view runtime_advice =
    "\nInstall Apptainer on the execute machines, with user namespaces or setuid, or set SingularityPath or "
    "CommandPrefix.";

/// The site's settings, as far as they can hold for a pod in host mode whose job must not outlast this program long.
config::settings settings_for_check(const check_job& job) {
  auto site = *job.site;
  site.policy.host_mode = true;
  site.access_points = {job.access_point};
  site.access_points.front().namespaces.clear();
  site.queue_poll_seconds = 1;
  site.delete_unasked_seconds = 0;
  const auto lifetime = job.limit / 1s + 60;
  auto& flavor = site.default_flavor.empty() ? site.job : site.flavors.at(site.default_flavor);
  flavor.submit_lines.push_back(cat("periodic_remove = time() - QDate > ", lifetime));
  flavor.submit_lines.push_back(cat("leave_in_queue = ($(leave_in_queue:false)) && time() - QDate <= ", lifetime));
  return site;
}

struct small_daemon {
  small_daemon(const check_job& job, std::unique_ptr<store::data_folder> folder, condor::client& tools)
      : site(settings_for_check(job)),
        disk(std::move(folder)),
        pods(site, *disk, [this, &tools, runner = job.runner](const std::string& name) {
          return schedd::connect_through(tools, {disk->instance(), name, runner});
        }) {}

  config::settings site;
  std::unique_ptr<store::data_folder> disk;
  pods::service pods;
};

/// A container that calls the runner, which is its parent wherever the site keeps that.
json::object runner_call(std::string_view name, std::string_view command, const std::string& argument) {
  json::object container{{"name", name}, {"image", "host"}, {"command", json::array{"/bin/sh", "-c"}}};
  container["args"].emplace_array().emplace_back(cat("exec /proc/$PPID/exe ", command, " \"$ARGUMENT\""));
  container["env"].emplace_array().emplace_back(json::object{{"name", "ARGUMENT"}, {"value", argument}});
  return container;
}

result<plan::planned_pod> plan_check(const config::settings& site, const std::optional<plan::link_target>& link) {
  const auto& runtime = site.runtime.path.empty() ? site.runtime.name : site.runtime.path;
  json::object spec{{"restartPolicy", "Never"}};
  spec["containers"].emplace_array().emplace_back(runner_call(container_name, "check-runtime", runtime));
  if (link) {
    auto calling = runner_call(link_container_name, "check-link", stored::encode(*link));
    spec["initContainers"].emplace_array().emplace_back(std::move(calling));
  }
  const json::object pod{{"metadata", json::object{{"uid", os::random_hex(32)}, {"name", "interlink-check"}}},
                         {"spec", std::move(spec)}};
  auto unmapped = site;
  unmapped.runtime.image_overrides.clear();
  return plan::plan_pod(json::object{{"pod", pod}}, unmapped, wall_now());
}

task<std::string> log_of(pods::service* pods, std::string uid, std::string container) {
  pods::log_request request{.uid = std::move(uid), .container = std::move(container), .options = {.bytes = 4096}};
  const auto stream = co_await pods->logs(std::move(request));
  std::string text;
  while (stream) {
    const auto piece = co_await (*stream)->next();
    if (!piece) break;
    text += *piece;
  }
  co_return one_line(text);
}

bool is_over(const pods::container_status& container) {
  const bool is_spooling = container.message.contains("Spooling input");
  return container.end || container.reason == "JobLimitReached" || (container.reason == "JobHeld" && !is_spooling);
}

result<std::string> judge(const pods::pod_status& pod, const std::string& output, duration limit) {
  const auto& container = pod.containers.back();
  const auto words = one_line(container.end ? pods::words_of(*container.end) : container.message);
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

result<std::string> judge_link(const pods::pod_status& pod, const std::string& complaint, const std::string& url) {
  if (complaint.empty()) return cat(pod.machine, " reaches the daemon at ", url);
  return fail(cat("on ", pod.machine, ": ", complaint,
                  "\nCheck that the daemon is running, and Link.URL, Link.CAFile, Link.Proxy and the firewall."));
}

task<check_findings> run_pod(pods::service* pods, const check_job* job, plan::planned_pod planned) {
  const auto uid = planned.pod.id.uid;
  const auto deadline = steady_now() + job->limit;
  const auto created = co_await pods->create(tracking::make_spec(planned, wall_now()), planned.plan);
  const auto* const advice = "\nCheck that this user may submit, and the keys under Job in the config.";
  if (!created) co_return check_findings{fail(created.error().message + advice)};
  while (!is_over(pods->status(uid)->containers.back()) && steady_now() < deadline) {
    if (job->interrupted()) co_return check_findings{fail("interrupted")};
    co_await os::sleep_for(100ms);
  }
  const auto status = *pods->status(uid);
  const auto output = co_await log_of(pods, uid, container_name);
  check_findings found{judge(status, output, job->limit)};
  const auto& link_end = status.containers.front().end;
  if (job->link && link_end && link_end->code == 0) {
    const auto complaint = co_await log_of(pods, uid, link_container_name);
    found.link = judge_link(status, complaint, job->link->url);
  }
  co_return found;
}

}  // namespace

task<check_findings> run_check_job(condor::client* tools, check_job job) {
  log::set_threshold(log::level::error);
  auto opened = co_await store::data_folder::open(job.folder);
  if (!opened) co_return check_findings{std::unexpected(opened.error())};
  // Never destroyed, like the loop: their coroutines are still suspended when the process exits.
  static auto* const daemons = new std::list<small_daemon>;
  auto& daemon = daemons->emplace_back(job, std::move(*opened), *tools);
  auto* const pods = &daemon.pods;
  const auto planned = schedd::provide_runners(daemon.site, job.runner, job.folder)
                           .and_then([&] { return pods->start(); })
                           .and_then([&] { return plan_check(daemon.site, job.link); });
  if (!planned) co_return check_findings{std::unexpected(planned.error())};

  const auto found = co_await run_pod(pods, &job, *planned);
  const auto& uid = planned->pod.id.uid;
  co_await pods->remove(uid, 0);
  for (const auto deadline = steady_now() + 30s; pods->status(uid) && steady_now() < deadline;)
    co_await os::sleep_for(50ms);
  co_await pods->stop();
  co_return found;
}

}  // namespace interlink::cli
