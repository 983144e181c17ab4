#include "runner/pod/pod_sandbox.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "runner/htcondor/delegation.hpp"
#include "runner/network/hosts.hpp"
#include "runner/shim/groups.hpp"
#include "runner/volumes/shared_folder.hpp"
#include "runner/volumes/volumes.hpp"

namespace interlink::runner {
namespace {

std::ptrdiff_t count_images(const plan::pod_plan& plan) {
  return std::ranges::count_if(plan.containers, [](const plan::container& each) { return !each.image.empty(); });
}

/// Nothing can be mounted without namespaces. `reason` says why there are none, unless the pod needs none.
result<> lay_out_without_namespaces(const job& self, const std::string& reason, pod_sandbox& sandbox) {
  const auto& plan = self.plan;
  chmod(self.work_path("shm").c_str(), 01777);
  if (has_several_images(plan)) sandbox.notices.push_back("/dev/shm is on the job's disk: " + reason);
  if (std::ranges::any_of(plan.volumes, &plan::volume::in_memory))
    sandbox.notices.emplace_back("emptyDirs with the medium Memory are on the job's disk");

  memory_directory::remove_abandoned();
  if (!std::ranges::contains(plan.volumes, plan::volume_kind::projected, &plan::volume::kind))
    return lay_out_volumes(self, false);

  constexpr std::string_view on_disk = "Secrets and tokens are on the job's disk: ";
  auto memory = memory_directory::make();
  if (!memory) {
    sandbox.notices.push_back(cat(on_disk, memory.error().message));
    return lay_out_volumes(self, false);
  }
  for (const auto& volume : plan.volumes) {
    if (volume.kind() != plan::volume_kind::projected || memory->can_hold(volume)) continue;
    sandbox.notices.push_back(
        cat(on_disk, "volume ", quote(volume.name), " has executable files, and ", machine_tmpfs, " is noexec"));
  }
  return lay_out_volumes(self, false, &sandbox.memory.emplace(std::move(*memory)));
}

/// A user other than root sees the job's group as its own. So if that is the fsGroup, the volumes show it as they are.
bool shows_job_group_as(const plan::container& container, std::uint32_t group) {
  return container.security && container.security->user.value_or(0) != 0 && container.security->group == group;
}

void choose_volume_group(const job& self, pod_sandbox& sandbox) {
  const auto& plan = self.plan;
  if (!plan.fs_group) return;
  const auto group = *plan.fs_group;
  const auto shows_it = [group](const plan::container& each) { return shows_job_group_as(each, group); };
  if (std::ranges::all_of(plan.containers, shows_it)) return;
  const auto map = sandbox.has_subordinate_ids() ? io::read_file("/proc/self/gid_map").value_or("") : "";
  if (shim::is_mapped(group, map)) {
    sandbox.volume_group = group;
    return;
  }
  sandbox.notices.push_back(cat("the volumes do not have the fsGroup ", group,
                                ", for want of subordinate ids; the pod's users can use them all the same"));
}

task<> share_processes(const job* self, pod_sandbox* sandbox, result<> user_namespace) {
  const auto& plan = self->plan;
  if (!user_namespace) {
    sandbox->notices.push_back("shareProcessNamespace is not applied: " + user_namespace.error().message);
    co_return;
  }
  auto made = co_await make_shared_pid_namespace(self, sandbox->network.descriptor());
  if (!made) {
    sandbox->notices.push_back("shareProcessNamespace is not applied: " + made.error().message);
    co_return;
  }
  sandbox->processes = std::move(*made);
  if (count_images(plan) < std::ssize(plan.containers))
    sandbox->notices.emplace_back("shareProcessNamespace does not show the processes of containers in host mode");
}

}  // namespace

bool has_images(const plan::pod_plan& plan) { return count_images(plan) > 0; }

bool has_several_images(const plan::pod_plan& plan) { return count_images(plan) > 1; }

task<result<pod_sandbox>> create_pod_sandbox(const job* self) {
  const auto& plan = self->plan;
  const auto machine_error = [](const error& cause) { return fail(cause.message); };
  // As with a port that is taken, the job moves on however often it has done so before.
  if (const auto why = missing_shared_root(plan); !why.empty()) co_return fail(why, fault::conflict);
  if (const auto made = io::make_directories(self->work_path("shm")); !made) co_return machine_error(made.error());

  pod_sandbox sandbox;
  sandbox.cgroup = find_pod_cgroup();
  // A pod in host mode stays out of a user namespace if it can, since setuid programs do not work in one.
  result<> user_namespace = fail("");
  if (has_images(plan) || plan.private_network || plan.network || !plan.sysctls.empty()) {
    const auto entered = co_await enter_namespaces(self);
    user_namespace = entered.transform([&sandbox](const pod_namespaces& made) { sandbox.namespaces = made; });
  }
  const bool has_ipc_namespace = sandbox.namespaces && sandbox.namespaces->has_ipc;
  if (plan.sysctls.contains("kernel.shm_rmid_forced") && !has_ipc_namespace)
    co_return fail("the sysctl kernel.shm_rmid_forced needs an IPC namespace, which the machine does not allow");

  choose_volume_group(*self, sandbox);
  auto done = sandbox.namespaces ? lay_out_volumes(*self, true, nullptr, sandbox.volume_group)
                                 : lay_out_without_namespaces(*self, user_namespace.error().message, sandbox);
  if (!done) co_return machine_error(done.error());

  done = co_await sandbox.network.set_up(self, user_namespace);
  if (!done) co_return std::unexpected(done.error());
  std::ranges::copy(sandbox.network.notices(), std::back_inserter(sandbox.notices));
  // Containers in host mode see all of the machine's processes.
  if (plan.shares_processes && has_images(plan)) co_await share_processes(self, &sandbox, user_namespace);
  co_return sandbox;
}

result<> write_network_files(const job& self, const pod_network& network) {
  const auto machines_hosts = io::read_file("/etc/hosts", 16 << 20).value_or("");
  auto written = io::write_file(self.work_path("hosts"), hosts_file(self, machines_hosts), 0644);
  if (written) written = io::write_file(self.work_path("resolv.conf"), network.resolv_conf(self.plan), 0644);
  if (!written || self.plan.hostname.empty()) return written;
  return io::write_file(self.work_path("hostname"), self.plan.hostname + "\n", 0644);
}

strings directories_in_memory(const job& self, const pod_sandbox& sandbox) {
  if (!sandbox.namespaces) return {};
  strings directories{self.work_path("shm")};
  for (const auto& volume : self.plan.volumes) {
    if (volume.in_memory) directories.push_back(volume_directory(self, volume.name));
  }
  return directories;
}

}  // namespace interlink::runner
