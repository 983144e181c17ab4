#pragma once

#include "common/plan/plan.hpp"
#include "runner/shim/protocol.hpp"

namespace interlink::runner {

/// The access point may be away for as long as the job's lease; past that the starter ends the job itself.
inline constexpr duration max_absence = 2h;

/// The job attribute that the runner sets before it starts a pod that must not run twice.
inline constexpr std::string_view started_attribute = "InterlinkStarted";

/// How many starts of the runner, up to the one that sets it, had started no container unless they left that mark.
inline constexpr std::string_view watched_starts_attribute = "InterlinkWatchedStarts";

/// The last attempt that could not save the kept volumes. The next attempt may replace its state before anyone has read
/// it.
inline constexpr std::string_view unsaved_attempt_attribute = "InterlinkUnsavedAttempt";

/// What the job's ad says of its earlier attempts.
struct job_history {
  std::uint32_t starts = 0;         // of the runner, as far as HTCondor has kept count
  std::uint32_t requeues = 0;       // runners that started nothing, and put the job back in the queue
  std::uint32_t failed_inputs = 0;  // attempts that ended before the runner, for want of an input file
  std::uint32_t watched_starts = 0;
  std::uint32_t unsaved_attempt = 0;
  bool marked = false;    // it has `started_attribute`
  std::string last_slot;  // LastRemoteHost
};

/// The plan, and what HTCondor tells a job about itself.
struct job {
  std::string directory;
  plan::pod_plan plan;        // an update can change its containers, so hold no reference to one across `co_await`
  std::string error_message;  // why there is no plan
  std::uint32_t attempt = 1;  // NumShadowStarts
  job_history earlier;
  shim::account account;              // who the job runs as
  std::string submitted_environment;  // the job ad's Environment
  std::int64_t slot_cpus = 0;
  std::int64_t slot_memory_mib = 0;
  std::int64_t slot_disk_bytes = 0;  // 0: not known
  std::string machine;               // the execute machine's name
  std::string address;               // and its IP address
  std::string condor_version;        // and its CondorVersion
  std::string hca_families;          // see `plan::hca_families_attribute`

  [[nodiscard]] std::string journal_path() const { return cat(directory, "/", plan::journal_file); }
  /// A path in the directory that holds all that the runner makes.
  [[nodiscard]] std::string work_path(std::string_view name) const { return cat(directory, "/pod/", name); }
};

/// Reads the plan's file and removes it. It has the config's registry logins and the link's secret, and the pod's own
/// commands work in this directory: pre-exec, and containers in host mode.
result<std::string> take_plan_file(const std::string& directory);
job read_job(std::string directory, const result<std::string>& plan_text);

/// Whether an earlier attempt may have started a container. Where the site forbids chirp, no attempt leaves a mark.
bool may_have_run(const job& self, bool has_chirp);
/// Whether to look for another machine, if this one cannot start containers.
bool may_try_another_machine(const job& self);

/// An attribute of an ad in HTCondor's `Name = value` form, without the quotation marks of a string.
std::string ad_value(std::string_view ad, std::string_view name);
/// Brings an ad in the form `[Name = value; ...]` into the one that `ad_value` reads. Strings may come out cut.
std::string one_attribute_a_line(std::string_view ad);
/// The IP address in one of HTCondor's, such as <192.0.2.1:9618?sock=startd>.
std::string address_in(std::string_view sinful);

}  // namespace interlink::runner
