#pragma once

#include "base/text.hpp"
#include "journal/record.hpp"

/// What an image says about how to run it.
namespace interlink::runner {

/// The parts of an OCI configuration that Apptainer stores but does not apply.
struct image_config {
  std::string working_dir;
  std::string stop_signal;
  std::string home;
};

/// From a SIF file. Blank if it was not made from an OCI image.
image_config read_sif_config(const journal::source& read);

/// What to execute, by Kubernetes' rules for `command` and `args`. Apptainer keeps an OCI image's entrypoint and
/// default arguments in its runscript; any other runscript is itself the entrypoint. Empty if there is nothing to run.
strings resolve_command(const strings& command, const strings& args, std::string_view runscript);

inline constexpr const char* runscript_path = "/.singularity.d/runscript";

/// From a name such as SIGUSR1, or a number. SIGTERM if it is neither.
int signal_number(std::string_view name);

}  // namespace interlink::runner
