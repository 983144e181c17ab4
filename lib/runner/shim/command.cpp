#include "runner/shim/command.hpp"

#include <algorithm>

namespace interlink::shim {
namespace {

/// The words of `NAME='"a" "b"'` at the start of `script`, which is left after it.
std::optional<strings> take_assignment(std::string_view& script, std::string_view name) {
  constexpr std::size_t max_value = 128 << 10;
  if (!script.starts_with(cat(name, "="))) return std::nullopt;
  script.remove_prefix(name.size() + 1);
  // The value may span lines. It ends at the first line end that leaves no quotation open.
  for (auto end = script.find('\n'); end < max_value; end = script.find('\n', end + 1)) {
    const auto value = shell_words(script.substr(0, end));
    if (!value) continue;
    script.remove_prefix(end + 1);
    return shell_words(value->empty() ? "" : value->front());
  }
  return std::nullopt;
}

/// The entrypoint and its default arguments.
std::pair<strings, strings> image_command(const start_request& start, std::string_view runscript) {
  if (runscript.empty()) return {start.image_entrypoint, start.image_args};
  take_until(runscript, '\n');
  auto entrypoint = take_assignment(runscript, "OCI_ENTRYPOINT");
  if (!entrypoint) return {{runscript_path}, {}};
  return {std::move(*entrypoint), take_assignment(runscript, "OCI_CMD").value_or(strings{})};
}

/// Whether the runtime's PATH is the image's with nothing but the runtime's standard directories added.
bool only_adds_standard_directories(std::string_view path, std::string_view image_path) {
  const strings standard{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"};
  const auto is_standard = [&](const std::string& directory) { return std::ranges::contains(standard, directory); };
  return path.starts_with(cat(image_path, ":")) &&
         std::ranges::all_of(split(path.substr(image_path.size()), ":"), is_standard);
}

void restore_image_variables(const strings& image_env, string_map& all) {
  for (std::string_view value : image_env) {
    const std::string name(take_until(value, '='));
    if (name.empty()) continue;
    const auto [found, added] = all.emplace(name, value);
    if (!added && name == "PATH" && only_adds_standard_directories(found->second, value)) found->second = value;
  }
}

void drop_driver_libraries(string_map& all) {
  const auto found = all.find("LD_LIBRARY_PATH");
  if (found == all.end()) return;
  auto& path = found->second;
  if (path == driver_libraries) {
    all.erase(found);
  } else if (path.ends_with(cat(":", driver_libraries))) {
    path.resize(path.size() - driver_libraries.size() - 1);
  }
}

/// Apptainer leaves this to a script in the image, which a plain root file system lacks.
void add_driver_libraries(string_map& all) {
  auto& path = all["LD_LIBRARY_PATH"];
  if (std::ranges::contains(split(path, ":"), driver_libraries)) return;
  if (!path.empty()) path += ':';
  path += driver_libraries;
}

}  // namespace

strings resolve_command(const start_request& start, std::string_view runscript) {
  auto argv = start.command;
  auto rest = start.args;
  if (argv.empty()) {
    auto [entrypoint, default_args] = image_command(start, runscript);
    argv = std::move(entrypoint);
    if (rest.empty()) rest = std::move(default_args);
  }
  argv.insert(argv.end(), rest.begin(), rest.end());
  return argv;
}

string_map resolve_environment(const start_request& start, string_map from_runtime, const std::string& home) {
  auto all = std::move(from_runtime);
  if (start.contained) {
    for (const auto* name : {"APPTAINER_BIND", "SINGULARITY_BIND", "PROMPT_COMMAND", "PS1", "HOME"}) all.erase(name);
    if (!start.gpus) drop_driver_libraries(all);
    restore_image_variables(start.image_env, all);
    all.emplace("HOME", home);
  }
  all.insert(start.default_env.begin(), start.default_env.end());
  for (const auto& [name, value] : start.env) all[name] = value;
  if (start.gpus) add_driver_libraries(all);
  return all;
}

}  // namespace interlink::shim
