#include "cli/check_service.hpp"

#include <algorithm>

#include "common/plan/plan.hpp"

namespace interlink::cli {
namespace {

constexpr std::string_view line_ends = "\r\n";
constexpr std::string_view blanks = " \t";

char take_character(std::string_view& text) {
  const char first = text.front();
  text.remove_prefix(1);
  return first;
}

std::string_view take_before(std::string_view& text, std::string_view stops) {
  const auto taken = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(taken.size());
  return taken;
}

void skip_any_of(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(characters)));
}

/// `text` starts after the opening quotation mark.
std::string take_double_quoted(std::string_view& text) {
  std::string value;
  for (;;) {
    value += take_before(text, "\"\\");
    const bool is_escape = text.size() > 1 && text.starts_with('\\');
    if (!text.empty()) text.remove_prefix(1);
    if (!is_escape) return value;
    const char escaped = take_character(text);
    if (escaped == '\n') continue;
    if (!std::string_view("\"\\`$").contains(escaped)) value += '\\';
    value += escaped;
  }
}

/// To the end of the line. Quotation marks have no meaning here.
std::string take_unquoted(std::string_view& text) {
  std::string value;
  for (;;) {
    const auto plain = take_before(text, "\\\r\n");
    const bool is_last = !text.starts_with('\\');
    if (is_last) return value.append(plain.substr(0, plain.find_last_not_of(blanks) + 1));
    value += plain;
    text.remove_prefix(1);
    if (text.empty()) return value;
    if (const char escaped = take_character(text); !line_ends.contains(escaped)) value += escaped;
  }
}

std::string take_value(std::string_view& text) {
  std::string value;
  for (;;) {
    skip_any_of(text, blanks);
    if (!text.starts_with('\'') && !text.starts_with('"')) return value + take_unquoted(text);
    if (take_character(text) == '"') {
      value += take_double_quoted(text);
    } else {
      value += take_until(text, '\'');
    }
  }
}

/// The directories that ProtectSystem=strict leaves to the service.
strings writable_directories(string_map& unit) {
  strings directories;
  for (const auto& each : shell_words(unit["ReadWritePaths"]).value_or(strings()))
    directories.push_back(each.substr(std::min(each.size(), each.find_first_not_of("-+"))));
  for (const auto& name : split(unit["StateDirectory"], " ")) directories.push_back("/var/lib/" + name);
  for (const auto& name : split(unit["RuntimeDirectory"], " ")) directories.push_back("/run/" + name);
  return directories;
}

strings files_named_in(const config::settings& config) {
  const auto& pool = config.htcondor;
  strings files{
      config.data_directory, config.socket,     config.inventory.gpu_registry, config.runtime.registry_auth_file,
      pool.config_file,      pool.ca_directory, pool.certificate_file,         pool.key_file,
      pool.proxy_file,       pool.token_file,   pool.bearer_token_file};
  for (const auto& each : config.access_points) files.push_back(each.token_file);
  if (const auto& node = config.kubernetes)
    files.insert(files.end(), {node->kubeconfig, node->client_ca_file, node->certificate_file, node->key_file});
  if (config.link) files.push_back(config.link->ca_file);
  return files;
}

}  // namespace

environment_file parse_environment_file(std::string_view text) {
  environment_file file;
  for (skip_any_of(text, " \t\r\n"); !text.empty(); skip_any_of(text, " \t\r\n")) {
    const bool is_comment = text.starts_with('#') || text.starts_with(';');
    const auto name = trim(take_before(text, is_comment ? line_ends : "=\r\n"));
    if (!text.starts_with('=')) continue;
    text.remove_prefix(1);
    auto value = take_value(text);
    const bool is_name = is_word(name, "_") && !to_number(name.substr(0, 1));
    if (is_name) {
      file.variables[std::string(name)] = std::move(value);
    } else {
      file.ignored.emplace_back(name);
    }
  }
  return file;
}

result<strings> service_arguments(const environment_file& file) {
  const auto flags = file.variables.find("FLAGS");
  auto words = shell_words(flags != file.variables.end() ? replace_all(flags->second, "\r", " ") : "");
  if (!words) return fail("FLAGS has a quotation mark that is not closed");
  words->insert(words->begin(), {"--config", service_config_file});
  return std::move(*words);
}

std::optional<std::string> find_sandbox_conflict(std::string_view properties, const config::settings& config) {
  string_map unit;
  for (const auto& line : split(properties, "\n")) {
    std::string_view value = line;
    const std::string name(take_until(value, '='));
    unit[name] = value;
  }
  // With mounts of its own, the service may see any path.
  if (!unit["BindPaths"].empty() || !unit["BindReadOnlyPaths"].empty()) return std::nullopt;
  const bool hides_homes = unit["ProtectHome"] == "yes" || unit["ProtectHome"] == "tmpfs";
  for (const auto& path : files_named_in(config)) {
    if (hides_homes && plan::lies_below(path, {"/home", "/root", "/run/user"}))
      return cat("the unit's ProtectHome hides ", path, "\nMove it, such as to /etc/interlink-htcondor.");
  }
  if (unit["ProtectSystem"] == "strict" && !plan::lies_below(config.data_directory, writable_directories(unit))) {
    return cat("the unit's ProtectSystem makes ", config.data_directory, " read-only\n",
               "Add it to ReadWritePaths, with `systemctl edit interlink-htcondor`.");
  }
  return std::nullopt;
}

}  // namespace interlink::cli
