#include "daemon/htcondor/schedd/description.hpp"

#include <algorithm>

#include "common/plan/plan.hpp"
#include "daemon/htcondor/schedd/runners.hpp"

namespace interlink::schedd {
namespace {

/// The `queue ... from` table: a row for each job, and a column for each command whose value differs between them.
class job_table {
 public:
  explicit job_table(std::span<const submission> pods) {
    for (const auto& pod : pods) rows_.push_back(cat(pod.uid, " ", pod.name, " ", pod.namespace_name));
  }

  /// Takes a value for each row, and returns what stands for it in a command.
  std::string add_column(const strings& values) {
    const auto is_the_first = [&values](const std::string& value) { return value == values.front(); };
    if (std::ranges::all_of(values, is_the_first)) return values.front();

    const auto column = cat("pod_column", columns_.size());
    columns_.push_back(column);
    // HTCondor splits a row at commas and spaces. Any other value is a macro, and the row has its number.
    const bool fits_a_row = std::ranges::all_of(values, [](const std::string& value) { return is_word(value, "._-"); });
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      rows_[row] += " " + (fits_a_row ? values[row] : number_of(values[row]));
    }
    return fits_a_row ? cat("$(", column, ")") : cat("$(pod_value$(", column, "))");
  }

  [[nodiscard]] std::string text() const {
    std::string lines;
    for (const auto& [value, number] : macros_) lines += cat("pod_value", number, " = ", value, "\n");
    return cat(lines, "queue ", join(columns_, ", "), " from (\n", join(rows_, "\n"), "\n)\n");
  }

 private:
  std::string number_of(const std::string& value) { return cat(macros_.emplace(value, macros_.size()).first->second); }

  strings columns_{"pod_uid", "pod_name", "pod_namespace"};
  strings rows_;
  std::map<std::string, std::size_t> macros_;
};

std::string executable_line(std::string_view path) { return "executable = " + replace_all(path, "$", "$(DOLLAR)"); }

/// The runner for the machine that the job will get.
strings executable_lines(const std::string& runner, const strings& architectures, bool spooled) {
  if (architectures.empty()) return {executable_line(runner)};
  if (architectures.size() == 1) return {executable_line(runner + runner_suffix(architectures.front()))};
  if (spooled) return {executable_line(runner_bundle)};

  std::string choice;
  for (const auto& name : architectures)
    choice += cat("TARGET.Arch == \"", name, "\" ? \"", runner_suffix(name), "\" : ");
  // HTCondor fills in $$() anew at each match.
  return {cat("MY.InterlinkRunnerSuffix = ", choice, "\"\""),
          executable_line(runner) + "$$([MY.InterlinkRunnerSuffix])"};
}

strings runner_lines(const submitter& from, const plan::job_request& job, spooling how) {
  if (!job.runner_path.empty()) return {executable_line(job.runner_path), "transfer_executable = false"};
  auto lines = executable_lines(from.runner, split(job.architectures, " "), how != spooling::none);
  lines.emplace_back("transfer_executable = true");
  if (how != spooling::runner_once) return lines;
  // From 25.8 on, condor_submit ignores copy_to_spool. It tests its own version, since it may be upgraded at any time.
  lines.emplace_back("if ! version >= 25.8.0");
  // The first has it sent for the cluster. The second keeps it out of each job's own input, which is spooled on hold.
  lines.emplace_back("copy_to_spool = true");
  lines.emplace_back("MY.TransferExecutable = JobStatus =!= 5");
  lines.emplace_back("endif");
  return lines;
}

/// Each command with the values that the jobs give it.
strings job_lines(std::span<const submission> pods, bool spooled, job_table& table) {
  const auto first = commands_for(pods.front().job, spooled);
  const auto is_like_the_first = [&pods](const submission& pod) { return pod.job == pods.front().job; };
  std::vector<strings> values(first.size());
  for (const auto& pod : std::ranges::all_of(pods, is_like_the_first) ? pods.first(1) : pods) {
    auto commands = commands_for(pod.job, spooled);
    for (std::size_t index = 0; index < first.size(); ++index)
      values[index].push_back(std::move(commands.at(index).value));
  }
  strings lines;
  for (std::size_t index = 0; index < first.size(); ++index)
    lines.push_back(cat(first[index].key, " = ", table.add_column(values[index])));
  return lines;
}

}  // namespace

std::string describe_jobs(const submitter& from, std::span<const submission> pods, spooling how) {
  strings lines{"universe = vanilla",
                "initialdir = pods/$(pod_uid)",
                "should_transfer_files = YES",
                "want_graceful_removal = true",
                "notification = never",
                "MY.WantRemoteUpdates = true",
                cat("on_exit_remove = ExitBySignal =!= true || ExitSignal =!= ", plan::requeue_signal),
                "job_machine_attrs = Machine, State, EnteredCurrentState",
                "rank = TARGET.HasSingularity =?= true"};
  const auto add = [&lines](const strings& more) { lines.insert(lines.end(), more.begin(), more.end()); };
  job_table table(pods);
  add(runner_lines(from, pods.front().job, how));
  add(job_lines(pods, how != spooling::none, table));

  // Last, so that nothing above can replace them.
  add({cat("MY.InterlinkInstance = \"", from.instance, "\""), "MY.InterlinkPodUID = \"$(pod_uid)\"",
       "MY.InterlinkPodName = \"$(pod_name)\"", "MY.InterlinkNamespace = \"$(pod_namespace)\""});
  if (!from.access_point.empty()) lines.push_back(cat("MY.InterlinkAccessPoint = \"", from.access_point, "\""));
  if (std::ranges::any_of(pods, &plan::job_request::stages_out, &submission::job))
    lines.push_back(cat("MY.", plan::equals_sign_attribute, " = \"=\""));
  return cat(join(lines, "\n"), "\n", table.text());
}

}  // namespace interlink::schedd
