#include "runner/volumes/file_variables.hpp"

#include <fcntl.h>

#include <algorithm>

#include "runner/volumes/volumes.hpp"

namespace interlink::runner {
namespace {

constexpr std::size_t max_env_file_bytes = 1 << 20;
/// For all that the values are expanded into, as the planner has it for other variables.
constexpr std::size_t max_expanded_bytes = 2 << 20;

/// Takes the value from behind the `=`, and the rest of its last line.
result<std::string_view> take_env_value(std::string_view& rest) {
  if (!rest.starts_with('\'')) {
    const auto line = take_until(rest, '\n');
    // A shell reads `KEY= 'word'` as an empty value too.
    if (trim(line).empty() || line.starts_with(' ') || line.starts_with('\t')) return "";
    return fail("its value is not in single quotes");
  }
  rest.remove_prefix(1);
  if (!rest.contains('\'')) return fail("its quotation is left open");
  const auto value = take_until(rest, '\'');
  const auto after = trim(take_until(rest, '\n'));
  if (!after.empty() && !after.starts_with('#')) return fail("more than a comment follows its value");
  return value;
}

/// Fails with `fault::not_found` if there is no such file.
result<std::string> read_env_file(const job& self, const k8s::file_variable& variable) {
  const auto volume = io::real_path(volume_directory(self, variable.volume));
  if (!volume) return fail("no container mounts that volume", fault::not_found);
  const auto held = confined_below(*volume, variable.path).and_then([](const std::string& path) {
    return open_resolved(path, if_missing::fail);
  });
  if (!held) return std::unexpected(held.error());
  // The container may have put a pipe there.
  const auto file = io::open(path_through(*held), O_RDONLY | O_NONBLOCK);
  if (!file) return std::unexpected(file.error());
  if (file->size() > max_env_file_bytes) return fail("it has more than 1 MiB");
  return file->read_at(0, file->size());
}

/// Nothing for an optional variable that is not there.
result<std::optional<std::string>> read_file_variable(const job& self, const k8s::file_variable& variable) {
  const auto value = read_env_file(self, variable).and_then([&](const std::string& text) {
    return find_in_env_file(text, variable.key);
  });
  const bool is_missing = value ? value->empty() : value.error().kind == fault::not_found;
  if (is_missing && variable.is_optional) return std::nullopt;
  if (!value) return std::unexpected(value.error());
  if (is_missing) return fail("it has no key " + quote(variable.key));
  if (value->contains('\0') || valid_utf8(*value) != *value) return fail("a variable must be UTF-8 text");
  return *value;
}

std::size_t count_marks(const plan::container& spec, const std::string& mark) {
  const auto text = plan::encode({.containers = {spec}});
  return (text.size() - replace_all(text, mark, "").size()) / mark.size();
}

}  // namespace

result<std::string> find_in_env_file(std::string_view text, std::string_view key) {
  for (auto rest = text; !rest.empty();) {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
    if (rest.empty() || rest.starts_with('#')) {
      take_until(rest, '\n');
      continue;
    }
    // The file may hold secrets, so the message has only the place.
    const auto refuse = [text, before = text.size() - rest.size()](std::string_view why) {
      return fail(cat("line ", std::ranges::count(text.substr(0, before), '\n') + 1, ": ", why));
    };
    if (rest.find('=') >= rest.find('\n')) return refuse("it has no '='");
    const auto name = take_until(rest, '=');
    if (name.empty() || trim(name) != name) return refuse("a name must stand right before the '='");
    const auto value = take_env_value(rest);
    if (!value) return refuse(value.error().message);
    if (name == key) return std::string(*value);
  }
  return "";
}

result<> fill_in_file_variables(const job& self, plan::container& spec) {
  std::size_t expanded_bytes = 0;
  for (std::size_t index = 0; index < spec.file_variables.size(); ++index) {
    const auto variable = spec.file_variables[index];
    const auto found = read_file_variable(self, variable);
    if (!found) {
      return fail(cat("the variable ", quote(variable.name), " cannot be read from ", quote(variable.path),
                      " in volume ", quote(variable.volume), ": ", found.error().message));
    }
    const auto mark = variable.mark();
    const auto value = found->has_value() ? *found : variable.earlier;
    const auto own = spec.env.find(variable.name);
    if (!value && own != spec.env.end() && own->second == mark) spec.env.erase(own);
    // A reference to a variable that is not set stays as it was written.
    const auto text = value.value_or(cat("$(", variable.name, ")"));
    expanded_bytes += count_marks(spec, mark) * text.size();
    if (expanded_bytes > max_expanded_bytes) return fail("the variables from files expand to more than 2 MiB");
    plan::fill_in_mark(spec, mark, text);
  }
  for (auto& mount : spec.mounts) {
    const auto inside = k8s::contained_path(mount.sub_path);
    if (!inside) return fail(cat("the subPathExpr of ", quote(mount.path), " must be a relative path without '..'"));
    mount.sub_path = *inside;
  }
  return {};
}

}  // namespace interlink::runner
