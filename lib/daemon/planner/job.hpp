#pragma once

#include <boost/describe/class.hpp>
#include <cstdint>
#include <map>

#include "common/util/shared_text.hpp"
#include "daemon/config/settings.hpp"

/// What a pod asks of HTCondor.
namespace interlink::plan {

/// What a job requests or a slot has, in HTCondor's units.
struct resources {
  std::int64_t cpus = 0;
  std::int64_t memory_mib = 0;
  std::int64_t disk_kib = 0;  // 0: HTCondor's default
  std::int64_t gpus = 0;
  auto operator<=>(const resources&) const = default;
};
BOOST_DESCRIBE_STRUCT(resources, (), (cpus, memory_mib, disk_kib, gpus))

/// What a pod's submit description is made from.
struct job_request {
  resources needs;
  int grace_period = 0;
  bool has_checkpoint = false;  // see `checkpoint_file`
  /// Submit commands from the config and the pod's annotations, one a line and already escaped.
  shared_text submit_lines;
  /// A runner on the execute machines; empty if ours is to be sent along.
  shared_text runner_path;
  /// Those on which the job may run, with spaces between them; empty for the daemon's own.
  shared_text architectures;
  /// The config's and the pod's part of transfer_input_files.
  shared_text inputs;
  /// What stands between the quotation marks of transfer_output_remaps.
  shared_text output_remaps;
  std::int32_t priority = 0;  // HTCondor's JobPrio

  [[nodiscard]] bool stages_out() const { return !output_remaps.empty(); }
  bool operator==(const job_request&) const = default;
};
BOOST_DESCRIBE_STRUCT(job_request, (),
                      (needs, grace_period, has_checkpoint, submit_lines, runner_path, architectures, inputs,
                       output_remaps, priority))

/// A job attribute that holds "=". A schedd drops the remap of a spooled job if its URL has that sign, so a remap
/// refers to this instead, and gets the sign when the job is matched.
inline constexpr std::string_view equals_sign_attribute = "InterlinkEqualsSign";

/// Text as a ClassAd string for a submit file, in which no macro is expanded. Nothing if the submit language cannot
/// carry it: control characters, `$$`, `$(DOLLAR`, or a backslash at the end or before a quotation mark.
std::optional<std::string> submit_string(std::string_view text);

}  // namespace interlink::plan
