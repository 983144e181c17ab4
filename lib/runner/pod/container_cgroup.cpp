#include "runner/pod/container_cgroup.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "runner/shim/kernel_files.hpp"

namespace interlink::runner {
namespace {

constexpr duration cgroup_poll_period = 100ms;
/// After that, the cgroup is left for HTCondor to remove.
constexpr duration cgroup_removal_timeout = 30s;

}  // namespace

result<std::shared_ptr<container_cgroup>> container_cgroup::make(const std::string& directory, const job& self,
                                                                 const plan::container& spec) {
  if (mkdir(directory.c_str(), 0755) != 0) return io::system_failure("make", directory);
  auto made = std::make_shared<container_cgroup>(directory, oom_killer_for(self.condor_version));
  if (const auto created = made->create(self, spec); !created) {
    std::ignore = made->try_to_remove();
    return std::unexpected(created.error());
  }
  return made;
}

result<> container_cgroup::create(const job& self, const plan::container& spec) {
  if (!enable_controllers(directory_) || mkdir(leaf().c_str(), 0755) != 0) return io::system_failure("make", leaf());
  string_map settings{{"memory.oom.group", "1"}, {"pids.max", cat(max_processes(self.slot_cpus))}};
  // In a user namespace of its own, a container could nest cgroups deeper than HTCondor can remove them.
  if (!spec.image.empty()) settings["cgroup.max.descendants"] = "1";
  for (const auto& [name, value] : settings) {
    if (auto written = write(name, value); !written) return written;
  }
  return set_limits(spec);
}

/// A file is missing where the job has no such controller, or the kernel does not count swap.
result<> container_cgroup::write(std::string_view name, std::string_view value) const {
  const auto path = cat(directory_, "/", name);
  if (!io::exists(path) || shim::write_setting(path, value)) return {};
  return io::system_failure("write", path);
}

result<io::file> container_cgroup::open_procs() const { return io::open(leaf() + "/cgroup.procs", O_WRONLY); }

result<> container_cgroup::set_limits(const plan::container& spec) {
  memory_limit_ = spec.memory_limit;
  result<> all;
  for (const auto& [name, value] : limit_files({spec.memory_limit, spec.millicpu_limit}, killer_)) {
    if (auto written = write(name, value); !written) all = std::move(written);
  }
  return all;
}

std::optional<shim::response> container_cgroup::measure() const {
  const auto microseconds = cgroup_counter(read_cgroup_file(directory_, "cpu.stat"), "usage_usec");
  const auto memory = read_cgroup_memory(directory_);
  if (!microseconds || !memory) return std::nullopt;
  return shim::response{.type = shim::response_type::measured,
                        .cpu_nanoseconds = *microseconds * 1000,
                        .memory_bytes = memory->working_set};
}

lifecycle::oom_cause container_cgroup::oom_cause() const {
  if (has_killed_for_memory_) return lifecycle::oom_cause::own_limit;
  const auto events = read_cgroup_file(directory_, "memory.events");
  if (cgroup_counter(events, "oom_kill").value_or(0) == 0) return lifecycle::oom_cause::none;
  // A kill counts where the process was, and the OOM where the limit was.
  const bool was_at_own_limit = cgroup_counter(events, "oom").value_or(0) > 0;
  return was_at_own_limit ? lifecycle::oom_cause::own_limit : lifecycle::oom_cause::slot;
}

void container_cgroup::kill() const {
  if (shim::write_setting(directory_ + "/cgroup.kill", "1")) return;
  // Linux before 5.14. A process outside this one's PID namespace is listed as 0.
  for (const auto& listed : split(read_cgroup_file(leaf(), "cgroup.procs"), "\n")) {
    if (const int pid = to_number<int>(listed).value_or(0); pid > 0) ::kill(pid, SIGKILL);
  }
}

bool container_cgroup::try_to_remove() const {
  rmdir(leaf().c_str());
  return rmdir(directory_.c_str()) == 0;
}

task<> container_cgroup::enforce_memory_limit(std::shared_ptr<container_cgroup> self) {
  if (self->killer_ == oom_killer::kernel) co_return;
  for (; !self->is_being_removed_; co_await io::sleep_for(cgroup_poll_period)) {
    if (self->memory_limit_ == 0) continue;
    const auto memory = read_cgroup_memory(self->directory_);
    if (!memory || memory->unreclaimable <= self->memory_limit_) continue;
    self->has_killed_for_memory_ = true;
    self->kill();
  }
}

task<> container_cgroup::remove(std::shared_ptr<container_cgroup> self) {
  self->is_being_removed_ = true;
  const auto deadline = steady_now() + cgroup_removal_timeout;
  while (!self->try_to_remove() && steady_now() < deadline) {
    self->kill();
    co_await io::sleep_for(cgroup_poll_period);
  }
}

}  // namespace interlink::runner
