#include "runner/pod/pod_sandbox.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "runner/network/hosts.hpp"
#include "runner/volumes/volumes.hpp"

namespace interlink::runner {
namespace {

std::ptrdiff_t count_images(const plan::pod_plan& plan) {
  return std::ranges::count_if(plan.containers, [](const plan::container& each) { return !each.image.empty(); });
}

result<> write_network_files(const job& self) {
  const auto machines_hosts = io::read_file("/etc/hosts", 16 << 20).value_or("");
  auto written = io::write_file(self.work_path("hosts"), hosts_file(self, machines_hosts), 0644);
  if (!written || self.plan.hostname.empty()) return written;
  return io::write_file(self.work_path("hostname"), self.plan.hostname + "\n", 0644);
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

}  // namespace

bool has_images(const plan::pod_plan& plan) { return count_images(plan) > 0; }

bool has_several_images(const plan::pod_plan& plan) { return count_images(plan) > 1; }

task<std::expected<pod_sandbox, sandbox_error>> create_pod_sandbox(const job* self) {
  const auto& plan = self->plan;
  const auto machine_error = [](std::string message) { return std::unexpected(sandbox_error{std::move(message)}); };

  auto ports = claim_ports(plan.ports);
  if (!ports) co_return std::unexpected(sandbox_error{.message = ports.error().message, .is_port_taken = true});
  pod_sandbox sandbox{.port_claims = std::move(ports->held), .notices = std::move(ports->notices)};
  if (const auto made = io::make_directories(self->work_path("shm")); !made)
    co_return machine_error(made.error().message);

  // A pod in host mode stays out of a user namespace if it can, since setuid programs do not work in one.
  std::string namespace_error;
  if (has_images(plan) || plan.private_network) {
    auto entered = co_await enter_namespaces(self);
    if (entered) {
      sandbox.namespaces = std::move(*entered);
    } else {
      namespace_error = entered.error().message;
    }
  }
  if (plan.private_network && !sandbox.namespaces)
    co_return machine_error("there can be no private network: " + namespace_error);

  auto done = write_network_files(*self);
  if (done && sandbox.namespaces) done = lay_out_volumes(*self, true);
  if (done && !sandbox.namespaces) done = lay_out_without_namespaces(*self, namespace_error, sandbox);
  if (!done) co_return machine_error(done.error().message);
  co_return sandbox;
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
