#pragma once

#include "plan/plan.hpp"

namespace interlink::runner {

/// The access point may be away for as long as the job's lease; past that the starter ends the job itself.
inline constexpr duration longest_absence = 2h;

/// The job attribute that the runner sets before it starts a pod that must not run twice.
inline constexpr std::string_view started_attribute = "InterlinkStarted";

/// The plan, and what HTCondor tells a job about itself.
struct job {
  std::string folder;
  plan::pod_plan plan;
  std::string problem;  // why there is no plan
  std::uint32_t attempt = 1;
  bool started_before = false;
  std::string machine;
  std::string address;
  std::string hca_families;

  [[nodiscard]] std::string journal_path() const { return cat(folder, "/", plan::journal_file); }
  /// A path in the folder that holds all that the runner makes.
  [[nodiscard]] std::string work(std::string_view name) const { return cat(folder, "/pod/", name); }
};

job read_job(std::string folder);

/// An attribute of an ad in HTCondor's `Name = value` form, without the quotation marks of a string.
std::string ad_value(std::string_view ad, std::string_view name);
/// The IP address in one of HTCondor's, such as <192.0.2.1:9618?sock=startd>.
std::string address_in(std::string_view sinful);

}  // namespace interlink::runner
