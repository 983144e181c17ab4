#pragma once

#include "common/util/result.hpp"
#include "daemon/config/settings.hpp"

namespace interlink::config {

/// What the command line says.
struct flags {
  std::string file;  // empty: ./SidecarConfig.yaml if there is one
  std::optional<int> port;
  htcondor_settings htcondor;
};

/// The settings, and what is to be said about the file that they came from.
struct loaded {
  settings values;
  strings warnings;
  std::string file;             // empty if there was none
  strings python_plugin_lines;  // what the file would need to allow all that the Python plugin does
};

/// Reads the text of a config file. `name` is for messages, which give file, line and key.
result<loaded> parse(std::string_view yaml, std::string_view name);
/// Reads the text of the file that Inventory.GPURegistry names, adding to `warnings`.
result<gpu_models> parse_gpu_registry(std::string_view yaml, std::string_view name, strings& warnings);
/// The file, then the environment, then the flags.
result<loaded> load(const flags& given, const string_map& environment);

}  // namespace interlink::config
