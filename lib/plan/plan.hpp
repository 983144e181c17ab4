#pragma once

#include "base/result.hpp"
#include "base/time.hpp"
#include "kube/pod.hpp"

/// All that the runner needs to run a pod. It is stored and sent as JSON (base/stored.hpp), and holds secrets.
namespace interlink::plan {

inline constexpr int format_version = 1;
/// File names in the job's folder.
inline constexpr std::string_view plan_file = "interlink-plan.json";
inline constexpr std::string_view journal_file = "interlink-journal";

struct file {
  std::string path;
  std::string content;  // base64
  unsigned mode = 0;
};
BOOST_DESCRIBE_STRUCT(file, (), (path, content, mode))

/// A folder of the job's, filled with `files`, or else `host_path` on the execute machine.
struct volume {
  std::string name;
  std::vector<file> files;
  bool read_only = false;
  std::string host_path;
  std::string host_type;  // Kubernetes' hostPath.type
  strings allowed_roots;  // if any, the path with its links resolved must lie below one
};
BOOST_DESCRIBE_STRUCT(volume, (), (name, files, read_only, host_path, host_type, allowed_roots))

struct container {
  std::string name;
  kube::role part = kube::role::main;
  std::string image;   // a path or URL; empty in host mode
  std::string script;  // in host mode, what `command` is to interpret
  strings command;
  strings args;
  string_map env;
  std::string working_dir;
  std::vector<kube::mount> mounts;
  kube::probe_set probes;
  std::optional<kube::handler> post_start;
  std::optional<kube::handler> pre_stop;
  std::string stop_signal;
  std::string termination_path;
  bool logs_as_message = false;
  std::int64_t memory_limit = 0;
  std::string gpu_flag;
};
BOOST_DESCRIBE_STRUCT(container, (),
                      (name, part, image, script, command, args, env, working_dir, mounts, probes, post_start, pre_stop,
                       stop_signal, termination_path, logs_as_message, memory_limit, gpu_flag))

struct pod_plan {
  int version = format_version;
  std::string name;
  kube::restart_policy restart = kube::restart_policy::never;
  int grace_period = 0;
  timestamp deadline = 0;
  std::vector<container> containers;  // init containers and sidecars first
  std::vector<volume> volumes;

  std::string runtime;  // a name to look for, or a path
  strings runtime_options;
  std::string image_cache;
  std::string prelude;  // shell, run before the containers
  string_map prelude_env;
  bool mesh = false;  // the prelude writes $TMPDIR/mesh.sh, through which the containers are to be started
  bool private_network = false;
  bool interconnect = false;
  strings daemon_networks;

  bool spooled = false;  // the journal is a file in the job's folder in place of stdout
  std::int64_t max_log_bytes = 0;
};
BOOST_DESCRIBE_STRUCT(pod_plan, (),
                      (version, name, restart, grace_period, deadline, containers, volumes, runtime, runtime_options,
                       image_cache, prelude, prelude_env, mesh, private_network, interconnect, daemon_networks, spooled,
                       max_log_bytes))

std::string encode(const pod_plan& plan);
result<pod_plan> decode(std::string_view text);

/// Whether the daemon may run the container's probes, provided that it can reach the machine: they are all network
/// probes of the pod's own address, and nothing in the job waits for their verdict.
bool daemon_may_probe(const pod_plan& plan, const container& probed);
/// Whether `path` is one of `roots` or lies below one.
bool lies_below(std::string_view path, const strings& roots);

}  // namespace interlink::plan
