#pragma once

#include "runner/network/pod_network.hpp"
#include "runner/pod/namespaces.hpp"
#include "runner/volumes/memory_directory.hpp"

namespace interlink::runner {

/// What a pod's containers share, and what is made before any of them: namespaces, network, volumes and names.
struct pod_sandbox {
  std::optional<pod_namespaces> namespaces;  // none if the machine allows none, or the pod needs none
  std::optional<std::string> cgroup;         // the directory of the pod's, where the job's is delegated
  pod_network network;
  std::shared_ptr<shared_pid_namespace> processes;  // if the pod asks for one, and the machine allows it
  std::optional<memory_directory> memory;           // for projected volumes, where there are no namespaces
  std::optional<std::uint32_t> volume_group;  // the fsGroup, if the pod's own volumes have it in place of the job's
  strings notices;                            // what this machine could not give the pod

  [[nodiscard]] bool has_subordinate_ids() const { return namespaces && namespaces->subordinate_ids; }
};

/// Makes the sandbox, and moves this process into it. The process must have one thread.
/// Fails with `fault::conflict` if a port is taken, which passes, unlike a fault of the machine.
task<result<pod_sandbox>> create_pod_sandbox(const job* self);

/// The pod's hosts, hostname and resolv.conf, once its network is ready.
result<> write_network_files(const job& self, const pod_network& network);

/// Whether any of the pod's containers has an image, and so needs the runtime.
bool has_images(const plan::pod_plan& plan);
/// Whether several have.
bool has_several_images(const plan::pod_plan& plan);
/// The pod's mounted tmpfs directories that containers can write to, by their paths outside the containers.
strings directories_in_memory(const job& self, const pod_sandbox& sandbox);

}  // namespace interlink::runner
