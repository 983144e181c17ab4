#include "daemon/htcondor/schedd/commands.hpp"

#include <algorithm>
#include <array>

#include "common/plan/plan.hpp"

namespace interlink::schedd {
namespace {

using command_list = std::vector<submit_command>;

/// Beyond the grace period: the kubelet's last two seconds, and time to hand over the journal.
constexpr std::int64_t vacate_margin = 15;
/// For the runner to pack the kept volumes.
constexpr std::int64_t checkpoint_margin = 300;
/// An ended job waits for the daemon for ten days at most.
constexpr std::string_view ended_lately = "time() - EnteredCurrentStatus < 864000";

std::string input_files(const plan::job_request& job, bool spooled) {
  strings files{std::string(plan::plan_file)};
  if (spooled) files.push_back(cat("../../", plan::blank_journal));
  if (job.stages_out()) files.push_back(cat("../../", plan::blank_outbox));
  if (job.has_checkpoint) files.push_back(cat("../../", plan::blank_checkpoint));
  if (!job.inputs.empty()) files.push_back(job.inputs);
  return join(files, ", ");
}

std::string output_files(const plan::job_request& job, bool spooled) {
  strings files;
  if (spooled) files.emplace_back(plan::journal_file);
  if (job.stages_out()) files.push_back(cat(plan::outbox, "/"));
  if (job.has_checkpoint) files.emplace_back(plan::checkpoint_file);
  return files.empty() ? "\"\"" : join(files, ", ");
}

command_list streaming_commands(const plan::job_request& job) {
  // Only a completed job proves that the output has arrived, and the history may be off.
  return {{"output", "../../journals/$(pod_uid)"},
          {"stream_output", "true"},
          {"erase_output_and_error_on_restart", "false"},
          {"skip_filechecks", "true"},
          {"when_to_transfer_output", job.has_checkpoint ? "ON_EXIT_OR_EVICT" : "ON_EXIT"},
          {"transfer_output_files", output_files(job, false)},
          {"leave_in_queue", job.stages_out() ? cat("JobStatus == 4 && ", ended_lately) : "false"}};
}

command_list spooling_commands(const plan::job_request& job) {
  const auto removed_by_another = cat("JobStatus == 3 && !regexp(\"", our_removal, "\", RemoveReason ?: \"\")");
  return {{"when_to_transfer_output", "ON_EXIT_OR_EVICT"},
          {"transfer_output_files", output_files(job, true)},
          {"leave_in_queue", cat("(JobStatus == 4 || (", removed_by_another, ")) && ", ended_lately)}};
}

/// Some sites refuse a size without its unit. An HTCondor-CE sizes its copy of the job by the two attributes.
command_list resource_commands(const plan::job_request& job) {
  const auto& needs = job.needs;
  command_list commands{
      {"request_cpus", cat(needs.cpus)},
      {"request_memory", cat(needs.memory_mib, "M")},
      {"job_max_vacate_time", cat(job.grace_period + (job.has_checkpoint ? checkpoint_margin : vacate_margin))},
      {"MY.xcount", cat(needs.cpus)},
      {"MY.maxMemory", cat(needs.memory_mib)}};
  if (needs.disk_kib > 0) commands.push_back({"request_disk", cat(needs.disk_kib, "K")});
  if (needs.gpus > 0) commands.push_back({"request_gpus", cat(needs.gpus)});
  return commands;
}

/// In the form under which HTCondor keeps it.
std::string canonical_key(std::string_view key) {
  return lowercase(key.starts_with('+') ? cat("MY.", key.substr(1)) : std::string(key));
}

/// condor_submit reads many other commands only for a cluster's first job.
bool is_read_for_each_job(std::string_view key) {
  constexpr std::array keys{"requirements",           "job_max_vacate_time",
                            "accounting_group",       "priority",
                            "leave_in_queue",         "rank",
                            "transfer_input_files",   "transfer_output_files",
                            "transfer_output_remaps", "keep_claim_idle"};
  return key.starts_with("request_") || key.starts_with("my.") || std::ranges::contains(keys, key);
}

bool refers_to_a_macro(std::string_view value) {
  return replace_all(replace_all(value, "$(DOLLAR)", ""), "$$(", "").contains('$');
}

void mark_what_may_vary(command_list& commands) {
  strings keys;
  for (const auto& each : commands) keys.push_back(canonical_key(each.key));
  for (std::size_t index = 0; index < commands.size(); ++index) {
    const bool stands_once = std::ranges::count(keys, keys[index]) == 1;
    auto& each = commands[index];
    each.may_vary = stands_once && is_read_for_each_job(keys[index]) && !refers_to_a_macro(each.value);
  }
}

/// The earlier one is dropped where the later does not build on it, so that the later may vary.
void add_or_replace(command_list& commands, submit_command later) {
  const auto has_its_key = [key = canonical_key(later.key)](const submit_command& each) {
    return canonical_key(each.key) == key;
  };
  if (!refers_to_a_macro(later.value)) std::erase_if(commands, has_its_key);
  commands.push_back(std::move(later));
}

}  // namespace

std::vector<submit_command> commands_for(const plan::job_request& job, bool spooled) {
  auto commands = spooled ? spooling_commands(job) : streaming_commands(job);
  commands.push_back({"transfer_input_files", input_files(job, spooled)});
  commands.push_back({"transfer_output_remaps", cat("\"", job.output_remaps, "\"")});
  commands.push_back({"priority", cat(job.priority)});
  std::ranges::move(resource_commands(job), std::back_inserter(commands));
  for (const auto& line : split(job.submit_lines, "\n")) {
    std::string_view value = line;
    const auto key = trim(take_until(value, '='));
    add_or_replace(commands, {std::string(key), std::string(trim(value))});
  }
  mark_what_may_vary(commands);
  return commands;
}

shared_text shape_of(const plan::job_request& job, bool spooled) {
  auto shape = cat(job.runner_path, "\n", job.architectures, "\n");
  for (const auto& each : commands_for(job, spooled)) {
    shape += each.key;
    if (!each.may_vary) shape += "=" + each.value;
    shape += '\n';
  }
  return shape;
}

}  // namespace interlink::schedd
