#include "cli/check_job.hpp"

#include "os/files.hpp"
#include "plan/policy.hpp"

namespace interlink::cli {
namespace {

enum job_status : std::uint8_t { job_gone = 0, job_idle = 1, job_removed = 3, job_completed = 4, job_held = 5 };
constexpr std::int64_t spooling_hold = 16;

struct job_sighting {
  std::int64_t status = job_gone;
  std::int64_t hold_code = 0;
  std::optional<std::int64_t> exit_code;
  std::string hold_reason;
  std::string machine;

  [[nodiscard]] bool settled() const {
    return status == job_gone || status == job_removed || status == job_completed ||
           (status == job_held && hold_code != spooling_hold);
  }
};

std::string single_quoted(std::string_view text) { return cat("'", replace_all(text, "'", "'\\''"), "'"); }

/// Writes the job's script, and returns its description. The script is there for CommandPrefix, which is often what
/// puts the runtime on PATH.
result<std::string> prepare_check_job(const check_job& job) {
  const auto& site = *job.site;
  const kube::pod plain{.id = {.space = "default"}};
  const auto& flavor = plan::choose_flavor(plain.id, site);
  const bool sent = flavor.runner_path.empty();
  const auto& runtime = site.runtime.path.empty() ? site.runtime.name : site.runtime.path;
  const auto script = cat("#!/bin/sh\n", R"([ -n "$BASH_VERSION" ] || [ ! -x /bin/bash ] || exec /bin/bash "$0")", "\n",
                          "export PATH\ninterlink_runner=", sent ? "$PWD/runner" : single_quoted(flavor.runner_path),
                          "\n{ :\n", site.runtime.command_prefix, "\n} >&2\n",  //
                          R"(exec "$interlink_runner" check-runtime )", single_quoted(runtime), "\n");
  auto written = os::write_file(job.folder + "/check-runtime", script, 0755);
  if (sent) {
    written = written.and_then([&] { return os::read_file(job.runner, 256 << 20); }).and_then([&](const auto& bytes) {
      return os::write_file(job.folder + "/runner", bytes, 0755);
    });
  }
  // The last two lines clear the job away even if this program is killed.
  const auto lifetime = job.limit / 1s + 60;
  return written.and_then([&] {
    return reading([&] {
      return cat(
          "universe = vanilla\nexecutable = check-runtime\n", sent ? "transfer_input_files = runner\n" : "",
          "should_transfer_files = YES\nwhen_to_transfer_output = ON_EXIT\ntransfer_output_files = \"\"\n"
          "output = check.out\nerror = check.err\nrequest_cpus = 1\nrequest_memory = 128\nnotification = never\n",
          plan::submit_lines(plain.id, flavor, plan::plan_hardware(plain, {}, site)),
          "\nperiodic_remove = time() - QDate > ", lifetime,
          "\nleave_in_queue = JobStatus == 4 && time() - QDate <= ", lifetime, "\nqueue\n");
    });
  });
}

task<result<job_sighting>> await_check_job(condor::client* tools, const check_job* job, std::string id) {
  const auto constraint = "ClusterId == " + id.substr(0, id.find('.'));
  const strings attributes{"JobStatus", "ExitCode", "HoldReason", "HoldReasonCode", "LastRemoteHost"};
  for (const auto deadline = steady_now() + job->limit;;) {
    job_sighting seen;
    const condor::ad_sink sink = [&seen](const condor::ad& ad) {
      seen = {ad.number("JobStatus").value_or(job_gone), ad.number("HoldReasonCode").value_or(0), ad.number("ExitCode"),
              ad.text("HoldReason"), ad.text("LastRemoteHost")};
    };
    const auto asked = co_await tools->queue(constraint, attributes, sink);
    if (job->interrupted()) co_return fail("interrupted");
    if ((asked && seen.settled()) || steady_now() >= deadline) co_return asked.transform([&] { return seen; });
    co_await os::sleep_for(500ms);
  }
}

result<std::string> judge_check_job(const check_job& job, const std::string& id, const job_sighting& seen) {
  if (seen.status == job_held) {
    return fail(
        cat("job ", id, " was held: ", one_line(seen.hold_reason), "\nCheck Job.SubmitLines and the site's rules."));
  }
  if (seen.status == job_gone || seen.status == job_removed) {
    return fail(cat("job ", id, " was removed\nAsk `condor_history -long ", id, "` for its RemoveReason."));
  }
  if (seen.status != job_completed) {
    return fail(cat("job ", id, seen.status == job_idle ? " got no machine" : " did not end", " within ",
                    job.limit / 1s,
                    " s\nCheck Job.Requirements and Inventory.Exclude.Nodes, or give a busy pool a longer --timeout."));
  }
  const auto output = one_line(os::read_file(job.folder + "/check.out").value_or(""));
  const auto machine = one_line(seen.machine.substr(seen.machine.find('@') + 1));
  if (seen.exit_code == 0 && !output.empty()) return cat(output, " on ", machine);
  if (!output.empty()) {
    return fail(cat("on ", machine, ": ", output,
                    "\nInstall Apptainer on the execute machines, with user namespaces or setuid, or set "
                    "SingularityPath or CommandPrefix."));
  }
  return fail(cat("the runner did not start on ", machine, ": ",
                  one_line(os::read_file(job.folder + "/check.err").value_or("")),
                  "\nCheck CommandPrefix and Job.RunnerPath; the runner must be built for that machine's processor."));
}

}  // namespace

task<result<std::string>> run_check_job(condor::client* tools, check_job job) {
  const auto description = prepare_check_job(job);
  if (!description) co_return std::unexpected(description.error());
  const auto ids = co_await tools->submit(*description, 1);
  if (!ids) {
    co_return fail(ids.error().message + "\nCheck that this user may submit, and the keys under Job in the config.");
  }
  const auto& id = ids->front();
  auto seen = co_await await_check_job(tools, &job, id);
  if (seen && seen->status == job_completed && tools->remote()) {
    const auto fetched = co_await tools->fetch_output(id);
    if (!fetched) seen = std::unexpected(fetched.error());
  }
  const std::string reason = "the check of interlink-htcondor is over";
  co_await tools->remove(*ids, reason, condor::removal::plain);
  co_return seen.and_then([&](const job_sighting& last) { return judge_check_job(job, id, last); });
}

}  // namespace interlink::cli
