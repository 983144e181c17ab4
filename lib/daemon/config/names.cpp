#include "daemon/config/names.hpp"

#include <algorithm>
#include <array>

namespace interlink::config {
namespace {

bool is_bounded_word(std::string_view text, std::string_view inner) {
  return is_word(text, inner) && !inner.contains(text.front()) && !inner.contains(text.back());
}

}  // namespace

bool is_dns_name(std::string_view text) {
  return text.size() <= 253 && is_bounded_word(text, "-.") && lowercase(text) == text && !text.contains("..") &&
         !text.contains(".-") && !text.contains("-.");
}

bool is_qualified_name(std::string_view text) {
  if (text.contains('/') && !is_dns_name(take_until(text, '/'))) return false;
  return !text.empty() && is_label_value(text);
}

bool is_label_value(std::string_view text) {
  return text.empty() || (text.size() <= 63 && is_bounded_word(text, "-_."));
}

bool is_attribute_name(std::string_view text) {
  constexpr std::array keywords{"true", "false", "undefined", "error", "is", "isnt", "parent", "my", "target"};
  return text.size() <= 128 && is_word(text, "_") && (text[0] < '0' || text[0] > '9') &&
         std::ranges::find(keywords, lowercase(text)) == keywords.end();
}

bool fits_submit_file(std::string_view text) {
  // HTCondor reads the text again after it has replaced $(DOLLAR).
  const bool expands = text.contains("$$") || lowercase(text).contains("$(dollar");
  return !expands && !has_control_characters(text) && !text.contains("\\\"") && !text.ends_with('\\');
}

std::string_view arrival_name(std::string_view input) {
  if (input.contains("://")) input = input.substr(0, input.find('?'));
  return input.substr(input.rfind('/') + 1);
}

bool is_reserved_file_name(std::string_view name) {
  constexpr std::array names{"pod", "tmp", "var", "mesh.sh"};
  constexpr std::array prefixes{".", "interlink-", "_condor", "condor_exec"};
  const auto begins_it = [name](std::string_view prefix) { return name.starts_with(prefix); };
  return std::ranges::contains(names, name) || std::ranges::any_of(prefixes, begins_it);
}

std::optional<std::string> taint_error(const taint& given) {
  if (!is_qualified_name(given.key)) return cat("the key ", quote(given.key), " is not a name such as example.com/gpu");
  if (!is_label_value(given.value)) {
    return cat("the value ", quote(given.value), " may hold only up to 63 letters, digits, '-', '_' and '.'");
  }
  if (given.effect != "NoSchedule" && given.effect != "PreferNoSchedule" && given.effect != "NoExecute") {
    return cat("the effect ", quote(given.effect), " is not one of NoSchedule, PreferNoSchedule, NoExecute");
  }
  return std::nullopt;
}

}  // namespace interlink::config
