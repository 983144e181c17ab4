#pragma once

#include "runner/shim/protocol.hpp"

/// What a container executes, and with which variables. No IO.
namespace interlink::shim {

inline constexpr const char* runscript_path = "/.singularity.d/runscript";
/// Where the runtime puts a GPU driver's libraries.
inline constexpr std::string_view driver_libraries = "/.singularity.d/libs";

/// By Kubernetes' rules for `command` and `args`. An image that Apptainer has made keeps an OCI entrypoint and its
/// arguments in its runscript; any other runscript is itself the entrypoint. Empty if there is nothing to run.
strings resolve_command(const start_request& start, std::string_view runscript);

/// From the bottom up: HTCondor's defaults, the image's variables, what the site has set through the runtime, and the
/// pod's. `from_runtime` is the shim's own environment, which has the middle two, less what a shell cannot carry.
string_map resolve_environment(const start_request& start, string_map from_runtime, const std::string& home);

}  // namespace interlink::shim
