#include "runner/htcondor/job.hpp"

#include <unistd.h>

#include "common/io/files.hpp"
#include "common/io/system.hpp"

namespace interlink::runner {
namespace {

job_history read_history(std::string_view job_ad) {
  const auto count = [&](std::string_view name) {
    return to_number<std::uint32_t>(ad_value(job_ad, name)).value_or(0);
  };
  const bool was_requeued = std::cmp_equal(count("ExitSignal"), plan::requeue_signal);
  const auto holds_by_reason = one_attribute_a_line(ad_value(job_ad, "NumHoldsByReason"));
  return {.starts = count("NumJobStarts"),
          .requeues = was_requeued ? count("NumJobCompletions") : 0,
          .failed_inputs = to_number<std::uint32_t>(ad_value(holds_by_reason, "TransferInputError")).value_or(0),
          .watched_starts = count(watched_starts_attribute),
          .unsaved_attempt = count(unsaved_attempt_attribute),
          .marked = !ad_value(job_ad, started_attribute).empty(),
          .last_slot = ad_value(job_ad, "LastRemoteHost")};
}

}  // namespace

std::string ad_value(std::string_view ad, std::string_view name) {
  while (!ad.empty()) {
    auto line = take_until(ad, '\n');
    if (trim(take_until(line, '=')) != name) continue;
    line = trim(line);
    return std::string(line.size() >= 2 && line.starts_with('"') ? line.substr(1, line.size() - 2) : line);
  }
  return {};
}

std::string one_attribute_a_line(std::string_view ad) { return join(split(ad, "[];"), "\n"); }

std::string address_in(std::string_view sinful) {
  const bool is_v6 = sinful.starts_with("<[");
  take_until(sinful, is_v6 ? '[' : '<');
  return std::string(take_until(sinful, is_v6 ? ']' : ':'));
}

result<std::string> take_plan_file(const std::string& directory) {
  const auto path = cat(directory, "/", plan::plan_file);
  auto text = io::read_file(path, plan::max_bytes);
  if (text && unlink(path.c_str()) != 0) return io::system_failure("remove", path);
  return text;
}

job read_job(std::string directory, const result<std::string>& plan_text) {
  job self{.directory = std::move(directory)};
  const auto job_ad = io::read_file(io::variable("_CONDOR_JOB_AD")).value_or("");
  const auto machine_ad = io::read_file(io::variable("_CONDOR_MACHINE_AD")).value_or("");
  // NumJobStarts lags behind, but the schedd counts a shadow before it starts it.
  self.attempt = std::max(to_number<std::uint32_t>(ad_value(job_ad, "NumShadowStarts")).value_or(1), 1U);
  self.earlier = read_history(job_ad);
  self.account = {.user = geteuid(), .group = getegid(), .name = ad_value(job_ad, "Owner")};
  self.submitted_environment = replace_all(ad_value(job_ad, "Environment"), "'", "");
  self.slot_cpus = to_number(ad_value(machine_ad, "Cpus")).value_or(0);
  self.slot_memory_mib = to_number(ad_value(machine_ad, "Memory")).value_or(0);
  self.slot_disk_bytes = to_number(ad_value(machine_ad, "Disk")).value_or(0) * k8s::kibibyte;
  self.machine = ad_value(machine_ad, "Machine");
  self.address = address_in(ad_value(machine_ad, "MyAddress"));
  self.condor_version = ad_value(machine_ad, "CondorVersion");
  self.hca_families = ad_value(machine_ad, plan::hca_families_attribute);

  auto plan = plan_text.and_then(plan::decode);
  if (plan) {
    self.plan = std::move(*plan);
    plan::fill_in_addresses(self.plan, self.address);
    // The job was resized in the queue, so even a recent plan is out of date.
    const bool is_resized = !ad_value(job_ad, "InterlinkResizedCpus").empty();
    if (is_resized) self.plan.updated_at = std::min<timestamp>(self.plan.updated_at, 1);
  } else {
    self.error_message = "the runner cannot read its plan: " + plan.error().message;
  }
  // The daemon turns to spooling where a site refuses streams, and leaves the plan as it is.
  if (ad_value(job_ad, "TransferOutput").contains(plan::journal_file)) self.plan.spooled = true;
  return self;
}

bool may_have_run(const job& self, bool has_chirp) {
  const auto& earlier = self.earlier;
  if (self.attempt == 1) return false;
  if (earlier.marked) return true;
  if (earlier.requeues + earlier.failed_inputs >= self.attempt - 1) return false;
  // Many attempts end before the runner starts. HTCondor counts the others, but loses the count if the shadow dies,
  // so only the absence of a mark proves anything. A start on a machine without chirp could not have left one.
  return !has_chirp || earlier.starts > std::max(earlier.watched_starts, earlier.requeues);
}

bool may_try_another_machine(const job& self) {
  constexpr std::uint32_t max_machines = 5;
  // The job keeps off its last machine for a while, so it is back there only if no other took it.
  const bool is_back = self.earlier.requeues > 0 && self.earlier.last_slot.ends_with("@" + self.machine);
  return self.plan.may_requeue && !is_back && self.earlier.requeues + 1 < max_machines;
}

}  // namespace interlink::runner
