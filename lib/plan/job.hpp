#pragma once

#include <boost/describe/class.hpp>
#include <cstdint>
#include <map>

#include "settings/settings.hpp"

/// What a pod asks of HTCondor.
namespace interlink::plan {

struct resources {
  std::int64_t cpus = 0;
  std::int64_t memory_mib = 0;
  std::int64_t disk_kib = 0;  // 0: HTCondor's default
  std::int64_t gpus = 0;
  auto operator<=>(const resources&) const = default;
};
BOOST_DESCRIBE_STRUCT(resources, (), (cpus, memory_mib, disk_kib, gpus))

struct job_request {
  resources needs;
  int grace_period = 0;
  /// Submit commands from the site's policy and the pod's annotations, one a line and already escaped.
  std::string submit_lines;
  /// A runner on the execute machines; empty if ours is to be sent along.
  std::string runner_path;
  bool operator==(const job_request&) const = default;
};
BOOST_DESCRIBE_STRUCT(job_request, (), (needs, grace_period, submit_lines, runner_path))

/// Text as a ClassAd string for a submit file, in which no macro is expanded. Nothing if the submit language cannot
/// carry it: control characters, `$$`, `$(DOLLAR`, or a backslash at the end or before a quotation mark.
std::optional<std::string> submit_string(std::string_view text);

}  // namespace interlink::plan
