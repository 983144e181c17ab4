#include "runner/htcondor/delegation.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "runner/shim/cgroup_files.hpp"
#include "runner/shim/kernel_files.hpp"

namespace interlink::runner {
namespace {

constexpr std::string_view pod_cgroup_name = "/interlink-pod";
constexpr std::string_view runner_cgroup_name = "/runner";

/// HTCondor, too, knows version 2 only at this place.
std::string own_cgroup_directory() {
  const auto place = shim::own_cgroup(io::read_file("/proc/self/cgroup").value_or(""), "");
  return cat(shim::cgroup_root, place.value_or(""));
}

bool lists_memory(const std::string& directory, std::string_view name) {
  return std::ranges::contains(split(read_cgroup_file(directory, name), " \n"), "memory");
}

bool is_delegated(const std::string& directory) {
  const auto is_writable = [&](std::string_view name) { return access(cat(directory, name).c_str(), W_OK) == 0; };
  return is_writable("") && is_writable("/cgroup.procs") && is_writable("/cgroup.subtree_control") &&
         lists_memory(directory, "cgroup.controllers");
}

/// This process, and those between it and the starter, such as a site's wrapper.
std::vector<int> processes_of_job() {
  constexpr std::size_t max_depth = 16;
  std::vector<int> found;
  for (int pid = getpid(); pid > 0 && found.size() < max_depth;) {
    const auto status = io::read_file(cat("/proc/", pid, "/stat")).value_or("");
    if (status.contains("(condor_starter)")) break;
    found.push_back(pid);
    const auto fields = split(std::string_view(status).substr(status.rfind(')') + 1), " ");
    pid = fields.size() > 1 ? to_number<int>(fields[1]).value_or(0) : 0;
  }
  return found;
}

bool move_processes(std::string_view procs, const std::string& directory) {
  const auto move_one = [&](const std::string& pid) { return shim::write_setting(directory + "/cgroup.procs", pid); };
  return std::ranges::all_of(split(procs, "\n"), move_one);
}

bool limit_pod_cgroup(const std::string& jobs, const std::string& pods) {
  const auto used = read_cgroup_memory(jobs);
  if (!used) return false;
  const auto limit = memory_max_below(read_cgroup_file(jobs, "memory.max"), used->working_set);
  return shim::write_setting(pods + "/memory.max", limit);
}

}  // namespace

void enter_pod_cgroup() {
  const auto own = own_cgroup_directory();
  const auto jobs = job_cgroup_of(own);
  const auto procs = read_cgroup_file(own, "cgroup.procs");
  if (!is_delegated(jobs) || !holds_only(procs, processes_of_job())) return;

  const auto pods = cat(jobs, pod_cgroup_name);
  const auto runners = cat(pods, runner_cgroup_name);
  if (mkdir(pods.c_str(), 0755) != 0) return;
  // A cgroup with processes cannot pass controllers on. The last step is the one that `find_pod_cgroup` looks for.
  const bool has_entered = mkdir(runners.c_str(), 0755) == 0 && move_processes(procs, runners) &&
                           enable_controllers(jobs) && limit_pod_cgroup(jobs, pods) && enable_controllers(pods);
  if (has_entered) return;
  // Where there is no way back, the job goes on in `runner`, which has no limit of its own.
  move_processes(procs, own);
  rmdir(runners.c_str());
  rmdir(pods.c_str());
}

std::optional<std::string> find_pod_cgroup() {
  const auto own = own_cgroup_directory();
  if (!own.ends_with(cat(pod_cgroup_name, runner_cgroup_name))) return std::nullopt;
  auto pods = io::parent_of(own);
  if (!lists_memory(pods, "cgroup.subtree_control")) return std::nullopt;
  return pods;
}

bool enable_controllers(const std::string& directory) {
  const auto path = directory + "/cgroup.subtree_control";
  if (!shim::write_setting(path, "+memory")) return false;
  for (const auto* controller : {"+cpu", "+pids"}) shim::write_setting(path, controller);
  return true;
}

std::string read_cgroup_file(const std::string& directory, std::string_view name) {
  return io::read_file(cat(directory, "/", name)).value_or("");
}

std::optional<cgroup_memory> read_cgroup_memory(const std::string& directory) {
  return parse_cgroup_memory(read_cgroup_file(directory, "memory.current"), read_cgroup_file(directory, "memory.stat"));
}

}  // namespace interlink::runner
