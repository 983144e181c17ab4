#pragma once

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>

#include "common/k8s/pod_types.hpp"
#include "common/k8s/security_context.hpp"
#include "common/util/json.hpp"

/// What the supervisor and a container's shim say to each other: a line of JSON each, over the shim's stdin.
namespace interlink::shim {

/// Where the runtime binds what the shim needs. With a layer of its own, the container sees none of it.
inline constexpr const char* shim_directory = "/.interlink";
inline constexpr const char* shim_path = "/.interlink/shim";
inline constexpr const char* image_path = "/.interlink/image";
inline constexpr const char* layer_path = "/.interlink/layer";
inline constexpr const char* owners_path = "/.interlink/owners";

/// A user and its groups.
struct account {
  std::uint32_t user = 0;
  std::uint32_t group = 0;
  std::string name;  // empty if /etc/passwd has no such user
  std::string home;
  std::vector<std::uint32_t> supplementary_groups;
};
BOOST_DESCRIBE_STRUCT(account, (), (user, group, name, home, supplementary_groups))

/// The memory that a container's processes may hold, and the pod's file systems that count against it.
struct memory_budget {
  std::int64_t limit = 0;  // 0: none
  strings shared_directories;
  std::int64_t others_limits = 0;  // what of their content the pod's other containers can answer for
};
BOOST_DESCRIBE_STRUCT(memory_budget, (), (limit, shared_directories, others_limits))

/// What processes hold that the kernel could not reclaim, in bytes.
struct held_memory {
  std::int64_t anonymous = 0;
  std::int64_t shared = 0;
};
BOOST_DESCRIBE_STRUCT(held_memory, (), (anonymous, shared))

/// How pages count that several processes map.
enum class page_count : std::uint8_t {
  resident,      // for each of them, which is cheap to read and never too little
  proportional,  // once
};
BOOST_DESCRIBE_ENUM(page_count, resident, proportional)

/// A volume as the supervisor has checked it.
struct expected_mount {
  std::string path;  // in the container
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  bool read_only = false;
  bool may_be_swapped = false;  // the runtime was given a path that another container can change
  k8s::recursive_read_only unmet_recursion = k8s::recursive_read_only::disabled;  // what the supervisor could not give
};
BOOST_DESCRIBE_STRUCT(expected_mount, (), (path, device, inode, read_only, may_be_swapped, unmet_recursion))

/// What the container's cgroup files are to show. 0: no limit.
struct cgroup_limits {
  std::int64_t memory = 0;
  std::int64_t millicpus = 0;
};
BOOST_DESCRIBE_STRUCT(cgroup_limits, (), (memory, millicpus))

/// The first line. Spaces before it come with a descriptor each: the PID namespace that the container is to join, if
/// any, and then the cgroup.procs of its cgroup, if it has one.
struct start_request {
  strings command;
  strings args;
  string_map env;
  string_map default_env;  // beneath the image's variables
  std::string working_dir;
  std::string termination_path;
  memory_budget memory;
  account job;               // who the job runs as
  bool has_console = false;  // the command's stdin is kept open, and its `started` comes with descriptors
  bool terminal = false;
  bool contained = false;  // false in host mode
  bool has_cgroup = false;
  std::string resolv_conf;  // in host mode, a file to be seen in place of the machine's

  // The rest is for a contained run.
  strings image_env;
  strings image_entrypoint;  // with image_args, for an image that has no runscript
  strings image_args;
  std::string image_user;
  k8s::security_context security;
  std::string hostname;
  std::string lower_layer;  // if set, the shim lays a writable layer over this directory and makes that the root
  strings empty_dirs;       // where the pod's emptyDirs are mounted
  std::vector<expected_mount> mounts;
  bool subordinate_ids = false;               // see `pod_namespaces`
  bool process_one = false;                   // the command is process 1 of a PID namespace below the shim's
  bool joins_pid_namespace = false;           // the runtime has made none
  bool gpus = false;                          // the runtime has bound a GPU driver's libraries
  bool uses_machines_files = false;           // host paths or devices, to which the job's groups may give the right
  std::optional<std::uint32_t> volume_group;  // see `pod_sandbox`
  std::int64_t max_copied_bytes = 0;          // see `restore_owners`
  cgroup_limits shown_limits;
};
BOOST_DESCRIBE_STRUCT(start_request, (),
                      (command, args, env, default_env, working_dir, termination_path, memory, job, has_console,
                       terminal, contained, image_env, image_entrypoint, image_args, image_user, security, hostname,
                       lower_layer, empty_dirs, mounts, subordinate_ids, process_one, gpus, uses_machines_files,
                       volume_group, shown_limits, resolv_conf, joins_pid_namespace, max_copied_bytes, has_cgroup))

inline constexpr std::uint32_t main_process_id = 0;

/// What a resize changes of the `start_request`.
struct new_limits {
  std::int64_t memory = 0;
  std::int64_t others_memory = 0;
  cgroup_limits shown;
};
BOOST_DESCRIBE_STRUCT(new_limits, (), (memory, others_memory, shown))

/// Each later line. It runs `command` beside the main process; without one, it signals the process of request `id`.
struct request {
  std::uint32_t id = 0;
  strings command;
  int signal = 0;
  /// Its `started` comes with descriptors for its stdin, stdout and stderr.
  bool is_session = false;
  bool terminal = false;
  bool measures_usage = false;                // in place of all that
  std::optional<page_count> measures_memory;  // likewise
  std::optional<new_limits> resizes;          // likewise, and it has no response
};
BOOST_DESCRIBE_STRUCT(request, (),
                      (id, command, signal, is_session, terminal, measures_usage, measures_memory, resizes))

enum class response_type : std::uint8_t {
  started,
  not_started,
  misconfigured,
  unprotected,  // not started, since this machine cannot give a protection that the pod asks for
  exited,
  out_of_memory,
  measured,
};
BOOST_DESCRIBE_ENUM(response_type, started, not_started, misconfigured, unprotected, exited, out_of_memory, measured)

/// About the request `id`, or the main process.
struct response {
  std::uint32_t id = 0;
  response_type type = response_type::started;
  int code = 0;
  std::string text;               // why it did not start; else a command's output, or the termination message
  strings notices;                // at the start: what this machine could not give the container
  std::int64_t copied_bytes = 0;  // at the start: what of the image had to be copied into the writable layer
  std::int64_t cpu_nanoseconds = 0;
  std::int64_t memory_bytes = 0;
  held_memory memory;              // the response to `measures_memory`
  bool has_pid_namespace = false;  // at the start: the last of its descriptors is the main process's PID namespace
  bool is_in_cgroup = false;       // at the start: it has joined the container's
};
BOOST_DESCRIBE_STRUCT(response, (),
                      (id, type, code, text, notices, copied_bytes, cpu_nanoseconds, memory_bytes, memory,
                       has_pid_namespace, is_in_cgroup))

}  // namespace interlink::shim
