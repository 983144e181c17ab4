#pragma once

#include "common/util/bytes.hpp"
#include "common/util/json.hpp"
#include "common/util/text.hpp"

/// What an image says about how to run it, wherever its format keeps that.
namespace interlink::image {

/// OCI's image configuration.
struct config {
  strings entrypoint;
  strings cmd;
  strings env;  // NAME=VALUE
  std::string user;
  std::string working_dir;
  std::string stop_signal;
};

/// From the JSON of a whole configuration, or of its member `config`.
result<config> read_config(std::string_view text);

/// What the runner needs from the descriptors of a SIF file.
struct sif_contents {
  std::optional<config> settings;                // if it was made from an OCI image
  std::optional<std::uint64_t> squashfs_offset;  // if its root is a plain SquashFS
};

/// Also takes a bare SquashFS file. Nothing if it is neither.
std::optional<sif_contents> read_sif(const byte_source& read);

/// The script in which Apptainer keeps an OCI image's variables. Apptainer's own shell misreads what it writes there.
inline constexpr std::string_view variables_script = "/.singularity.d/env/10-docker2singularity.sh";

/// The variables that Apptainer wrote that script from. Nothing if the script has another form.
std::optional<strings> read_variables_script(std::string_view script);
/// A script in its place, which sets those variables that a shell can carry unharmed, for the image's other scripts.
std::string write_variables_script(const strings& env);

/// From a name such as SIGUSR1, or a number. SIGTERM if it is neither.
int signal_number(std::string_view name);

}  // namespace interlink::image
