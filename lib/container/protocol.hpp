#pragma once

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>

#include "kube/security.hpp"

/// What the supervisor and a container's shim say to each other: a line of JSON each, over the shim's stdin.
namespace interlink::container {

/// Where the runtime binds what the shim needs. With a layer of its own, the container sees none of it.
inline constexpr const char* toolbox = "/.interlink";
inline constexpr const char* shim_path = "/.interlink/shim";
inline constexpr const char* image_path = "/.interlink/image";
inline constexpr const char* layer_path = "/.interlink/layer";
inline constexpr const char* owners_path = "/.interlink/owners";

struct account {
  std::uint32_t user = 0;
  std::uint32_t group = 0;
  std::string name;  // empty if /etc/passwd has no such user
  std::string home;
  std::vector<std::uint32_t> more_groups;
};
BOOST_DESCRIBE_STRUCT(account, (), (user, group, name, home, more_groups))

/// The memory that a container's processes may hold, and the pod's file systems that count against it.
struct memory_budget {
  std::int64_t limit = 0;  // 0: none
  strings shared_folders;
  std::int64_t others_limits = 0;  // what of their content the pod's other containers can answer for
};
BOOST_DESCRIBE_STRUCT(memory_budget, (), (limit, shared_folders, others_limits))

/// The first line.
struct start_order {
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
  bool contained = false;

  // The rest is for a contained run.
  strings image_env;
  strings image_entrypoint;  // with image_args, for an image that has no runscript
  strings image_args;
  std::string image_user;
  kube::security_context security;
  std::string hostname;
  std::string lower_layer;  // if set, the shim lays a writable layer over this folder and makes that the root
  strings own_volumes;      // where the pod's emptyDirs are mounted
  bool subordinate_ids = false;
  bool process_one = false;
  bool gpus = false;
};
BOOST_DESCRIBE_STRUCT(start_order, (),
                      (command, args, env, default_env, working_dir, termination_path, memory, job, has_console,
                       terminal, contained, image_env, image_entrypoint, image_args, image_user, security, hostname,
                       lower_layer, own_volumes, subordinate_ids, process_one, gpus))

/// Runs `command` beside the main process; without one, signals process `id`. The main process has id 0.
struct order {
  std::uint32_t id = 0;
  strings command;
  int signal = 0;
  /// Its `started` comes with descriptors for its stdin, stdout and stderr. What it starts ends with it.
  bool is_session = false;
  bool terminal = false;
  bool asks_for_usage = false;  // in place of all that
};
BOOST_DESCRIBE_STRUCT(order, (), (id, command, signal, is_session, terminal, asks_for_usage))

enum class event : std::uint8_t { started, not_started, misconfigured, exited, out_of_memory, measured };
BOOST_DESCRIBE_ENUM(event, started, not_started, misconfigured, exited, out_of_memory, measured)

struct report {
  std::uint32_t id = 0;
  event what = event::started;
  int code = 0;
  std::string text;  // why it did not start; else a command's output, or the termination message
  strings notices;   // at the start: what this machine could not give the container
  std::int64_t cpu_nanoseconds = 0;
  std::int64_t memory_bytes = 0;
};
BOOST_DESCRIBE_STRUCT(report, (), (id, what, code, text, notices, cpu_nanoseconds, memory_bytes))

}  // namespace interlink::container
