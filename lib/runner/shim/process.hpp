#pragma once

#include "common/io/files.hpp"
#include "common/util/json.hpp"

/// The shim's children.
namespace interlink::shim {

/// The descriptors that a child gets as its stdin, stdout and stderr.
struct standard_streams {
  int input = -1;  // /dev/null
  int output = 1;
  int errors = 1;
  bool is_terminal = false;
};

/// Both ends of a process's stdin, stdout and stderr, in that order.
struct console {
  std::vector<io::file> child_ends;
  std::vector<io::file> supervisor_ends;  // for the supervisor
  bool is_terminal = false;

  [[nodiscard]] standard_streams streams() const;
};

/// Three pipes, or one terminal. They are made here, so that the terminal is in the container's own /dev/pts.
result<console> make_console(bool is_terminal);

/// Starts a program in a session of its own. Returns its process id.
result<int> start_process(const strings& argv, const string_map& environment, const standard_streams& streams);
/// The same in place of this process. It returns only if that fails.
error become_process(const strings& argv, const string_map& environment, const standard_streams& streams);

/// Every process of the container but this one. With a PID namespace below the shim's, /proc shows that one alone.
std::vector<int> container_processes(bool in_inner_namespace);
/// Kills what is in the session of `leader`. In an inner namespace, only its process group can be told.
void kill_session(int leader, bool in_inner_namespace);
/// The processor time of these processes, and of all that they or this one have waited for.
std::int64_t cpu_nanoseconds(const std::vector<int>& processes);

}  // namespace interlink::shim
