#pragma once

#include "common/io/child.hpp"
#include "common/io/files.hpp"
#include "common/io/loop.hpp"
#include "runner/htcondor/job.hpp"

/// The namespaces that a pod's containers share. The supervisor is root in the pod's user namespace, with the job's own
/// id behind that, and stays on the machine's network for its pulls and for chirp.
namespace interlink::runner {

struct pod_namespaces {
  bool subordinate_ids = false;  // root can really give files and processes to other users
  bool has_ipc = false;          // an IPC namespace, which some machines forbid
};

/// Moves this process, which must have one thread, into the pod's user, mount and IPC namespaces if the machine allows
/// any.
task<result<pod_namespaces>> enter_namespaces(const job* self);
/// The other side of that: a process that makes the namespaces, and tries them out on `directory`.
int make_namespaces(const std::string& directory);

/// The PID namespace of a pod with shareProcessNamespace. It lasts as long as `holder`.
struct shared_pid_namespace {
  io::child holder;
  io::file descriptor;
};

/// This process must be in the pod's user namespace. `network` is the pod's network namespace, or -1.
task<result<std::shared_ptr<shared_pid_namespace>>> make_shared_pid_namespace(const job* self, int network);
/// The other side of that. Process 1 only reaps. Containers see it, so it holds nothing of the supervisor's, cannot be
/// traced, and has `empty_directory` as its root.
int hold_pid_namespace(const std::string& empty_directory);

/// A range of subordinate user or group ids.
struct id_range {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

/// The first range that /etc/subuid or /etc/subgid gives the user, by its number or by its name in /etc/passwd.
std::optional<id_range> subordinate_range(std::string_view ranges, std::string_view passwd, std::uint32_t user);

}  // namespace interlink::runner
