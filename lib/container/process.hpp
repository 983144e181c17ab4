#pragma once

#include "base/json.hpp"

/// The shim's children.
namespace interlink::container {

/// Starts a program in a session of its own, with `output` as its stdout and stderr. Returns its process id.
result<int> start_process(const strings& words, const string_map& environment, int output);
/// The same in place of this process. It returns only if that fails.
error become_process(const strings& words, const string_map& environment);

/// Every process of the container but this one. With a PID namespace below the shim's, /proc shows that one alone.
std::vector<int> container_processes(bool in_inner_namespace);

}  // namespace interlink::container
