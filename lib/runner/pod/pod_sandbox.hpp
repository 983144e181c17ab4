#pragma once

#include "runner/pod/namespaces.hpp"
#include "runner/volumes/memory_directory.hpp"

namespace interlink::runner {

/// What a pod's containers share, and what is made before any of them: namespaces, network, volumes and /etc/hosts.
struct pod_sandbox {
  std::optional<pod_namespaces> namespaces;  // none if the machine allows none, or the pod needs none
  std::vector<io::file> port_claims;         // on the machine's network
  std::optional<memory_directory> memory;    // for projected volumes, where there are no namespaces
  strings notices;                           // what this machine could not give the pod

  /// The descriptor of the pod's network namespace; -1 on the machine's network.
  [[nodiscard]] int network() const { return namespaces ? namespaces->network.get() : -1; }
  [[nodiscard]] bool has_subordinate_ids() const { return namespaces && namespaces->subordinate_ids; }
};

/// Why this machine cannot have the pod.
struct sandbox_error {
  std::string message;
  bool is_port_taken = false;  // which passes, unlike a fault of the machine
};

/// Makes the sandbox, and moves this process into it. The process must have one thread.
task<std::expected<pod_sandbox, sandbox_error>> create_pod_sandbox(const job* self);

/// Whether any of the pod's containers has an image, and so needs the runtime.
bool has_images(const plan::pod_plan& plan);
/// Whether several have.
bool has_several_images(const plan::pod_plan& plan);
/// The pod's mounted tmpfs directories that containers can write to, by their paths outside the containers.
strings directories_in_memory(const job& self, const pod_sandbox& sandbox);

}  // namespace interlink::runner
