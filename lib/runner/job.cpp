#include "runner/job.hpp"

#include "os/files.hpp"
#include "os/system.hpp"
#include "plan/hardware.hpp"

namespace interlink::runner {

std::string ad_value(std::string_view ad, std::string_view name) {
  while (!ad.empty()) {
    auto line = take_until(ad, '\n');
    if (trim(take_until(line, '=')) != name) continue;
    line = trim(line);
    return std::string(line.size() >= 2 && line.starts_with('"') ? line.substr(1, line.size() - 2) : line);
  }
  return {};
}

std::string address_in(std::string_view sinful) {
  const bool is_v6 = sinful.starts_with("<[");
  take_until(sinful, is_v6 ? '[' : '<');
  return std::string(take_until(sinful, is_v6 ? ']' : ':'));
}

job read_job(std::string folder) {
  job self{.folder = std::move(folder)};
  const auto job_ad = os::read_file(os::variable("_CONDOR_JOB_AD")).value_or("");
  const auto machine_ad = os::read_file(os::variable("_CONDOR_MACHINE_AD")).value_or("");
  // NumJobStarts lags behind, but the schedd counts a shadow before it starts it.
  self.attempt = std::max(to_number<std::uint32_t>(ad_value(job_ad, "NumShadowStarts")).value_or(1), 1U);
  self.started_before = to_number(ad_value(job_ad, "NumJobStarts")) > 0 || !ad_value(job_ad, started_attribute).empty();
  self.machine = ad_value(machine_ad, "Machine");
  self.address = address_in(ad_value(machine_ad, "MyAddress"));
  self.hca_families = ad_value(machine_ad, plan::hca_families_attribute);

  auto plan = os::read_file(cat(self.folder, "/", plan::plan_file), 256 << 20).and_then(plan::decode);
  if (plan) {
    self.plan = std::move(*plan);
  } else {
    self.problem = "the runner cannot read its plan: " + plan.error().message;
    self.plan.spooled = ad_value(job_ad, "TransferOutput") == plan::journal_file;
  }
  return self;
}

}  // namespace interlink::runner
