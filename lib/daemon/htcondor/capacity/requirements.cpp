#include "daemon/htcondor/capacity/requirements.hpp"

#include <algorithm>
#include <array>
#include <span>

namespace interlink::capacity {
namespace {

using token_span = std::span<const std::string_view>;

/// A constraint may be four times as long, which is half of the kernel's limit for one argument.
constexpr std::size_t max_requirements_size = 16 << 10;
constexpr int max_requirements_depth = 16;

/// A slot's attributes that change with the job, its load or the time, by how their names begin.
constexpr auto changing_attributes = std::to_array<std::string_view>({"cpus",         "memory",
                                                                      "disk",         "gpus",
                                                                      "available",    "assigned",
                                                                      "child",        "num",
                                                                      "state",        "activity",
                                                                      "entered",      "remote",
                                                                      "loadavg",      "condorloadavg",
                                                                      "totalloadavg", "totalcondorloadavg",
                                                                      "dynamicslot",  "partitionableslot",
                                                                      "slot",         "name",
                                                                      "currenttime",  "mycurrenttime",
                                                                      "start",        "requirements",
                                                                      "rank",         "within"});
/// Those whose value follows from their arguments alone.
constexpr auto pure_functions = std::to_array<std::string_view>({"regexp",
                                                                 "stringlistmember",
                                                                 "stringlistimember",
                                                                 "member",
                                                                 "isundefined",
                                                                 "isstring",
                                                                 "isinteger",
                                                                 "ifthenelse",
                                                                 "strcat",
                                                                 "substr",
                                                                 "size",
                                                                 "split",
                                                                 "tolower",
                                                                 "toupper",
                                                                 "int",
                                                                 "real",
                                                                 "string",
                                                                 "min",
                                                                 "max",
                                                                 "versioncmp"});
constexpr auto classad_keywords =
    std::to_array<std::string_view>({"true", "false", "undefined", "error", "is", "isnt"});

bool is_name_character(char each) { return is_word({&each, 1}, "_."); }

/// Of the string, name, number or operator with which `text` begins; 0 for a string that does not end.
std::size_t token_length(std::string_view text) {
  if (text.front() == '"') {
    for (std::size_t index = 1; index < text.size(); ++index) {
      if (text[index] == '"') return index + 1;
      if (text[index] == '\\') ++index;
    }
    return 0;
  }
  if (is_name_character(text.front()))
    return static_cast<std::size_t>(std::ranges::find_if_not(text, is_name_character) - text.begin());
  for (const std::string_view each : {"=?=", "=!=", "&&", "||", "==", "!=", "<=", ">=", "?:"}) {
    if (text.starts_with(each)) return each.size();
  }
  return 1;
}

/// Empty unless the strings end and the parentheses pair up.
std::vector<std::string_view> classad_tokens(std::string_view text) {
  std::vector<std::string_view> tokens;
  int depth = 0;
  for (text = trim(text); !text.empty(); text = trim(text)) {
    const auto token = text.substr(0, token_length(text));
    if (token == "(") ++depth;
    if (token == ")") --depth;
    if (token.empty() || depth < 0) return {};
    tokens.push_back(token);
    text.remove_prefix(token.size());
  }
  if (depth != 0) tokens.clear();
  return tokens;
}

/// The parts between the outermost `&&`. The whole, if an operator that binds less tightly stands beside them.
std::vector<token_span> split_at_and(token_span tokens) {
  std::vector<token_span> parts;
  std::size_t begin = 0;
  int depth = 0;
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    const auto token = tokens[index];
    if (token == "(" || token == "{" || token == "[") ++depth;
    if (token == ")" || token == "}" || token == "]") --depth;
    if (depth != 0) continue;
    if (token == "||" || token == "?" || token == "?:") return {tokens};
    if (token != "&&") continue;
    parts.push_back(tokens.subspan(begin, index - begin));
    begin = index + 1;
  }
  parts.push_back(tokens.subspan(begin));
  return parts;
}

bool is_in_parentheses(token_span tokens) {
  int depth = 0;
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    if (tokens[index] == "(") ++depth;
    if (tokens[index] == ")") --depth;
    if (depth == 0) return index > 0 && index + 1 == tokens.size();
  }
  return false;
}

/// Conditions that must all hold.
void collect_conditions(token_span tokens, int depth, std::vector<token_span>& conditions) {
  const auto parts = split_at_and(tokens);
  const bool can_be_split = depth < max_requirements_depth && (parts.size() > 1 || is_in_parentheses(tokens));
  if (!can_be_split) {
    if (!tokens.empty()) conditions.push_back(tokens);
  } else if (parts.size() == 1) {
    collect_conditions(tokens.subspan(1, tokens.size() - 2), depth + 1, conditions);
  } else {
    for (const auto part : parts) collect_conditions(part, depth + 1, conditions);
  }
}

bool is_lasting_attribute(const std::string& name) {
  // The properties of a slot's GPUs, such as GPUs_DeviceName, stay.
  if (name.starts_with("gpus_")) return true;
  const auto begins_it = [&name](std::string_view each) { return name.starts_with(each); };
  return is_word(name, "_") && name != "my" && name != "target" && std::ranges::none_of(changing_attributes, begins_it);
}

/// The condition as the slot evaluates it alone; empty if it cannot. `job_names` are in lower case.
std::string as_slot_condition(token_span tokens, const strings& job_names) {
  constexpr std::string_view scope = "target.";
  std::string text;
  // Of a machine resource NAME, which TotalSlotNAME gives away, a slot shows only what is left.
  std::string cannot_tell = "false";
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    auto token = tokens[index];
    const auto name = lowercase(token);
    const bool is_number = name.front() >= '0' && name.front() <= '9';
    const bool is_name =
        is_name_character(name.front()) && !is_number && !std::ranges::contains(classad_keywords, name);
    const bool is_call = index + 1 < tokens.size() && tokens[index + 1] == "(";
    if (token == "[" || token == "'") return {};
    if (is_name && is_call) {
      if (!std::ranges::contains(pure_functions, name)) return {};
    } else if (is_name && name.starts_with(scope)) {
      if (!is_lasting_attribute(name.substr(scope.size()))) return {};
      token.remove_prefix(scope.size());
      cannot_tell += cat(" || TotalSlot", token, " isnt undefined");
    } else if (is_name) {
      if (!is_lasting_attribute(name) || std::ranges::contains(job_names, name)) return {};
      // A name without a scope may be one of the attributes that HTCondor or the site gives the job.
      cannot_tell += cat(" || ", token, " is undefined || TotalSlot", token, " isnt undefined");
    }
    text += cat(" ", token);
  }
  return cat("(", cannot_tell, " || (", text, " ))");
}

/// For `request_NAME = COUNT`, where NAME is a machine resource other than those of `plan::resources`.
std::string resource_condition(const std::string& key, std::string_view value) {
  constexpr std::string_view prefix = "request_";
  constexpr auto standard = std::to_array<std::string_view>({"cpus", "memory", "disk", "gpus"});
  if (!key.starts_with(prefix)) return {};
  const auto name = key.substr(prefix.size());
  if (!is_word(name, "_") || std::ranges::contains(standard, name) || to_number(value).value_or(0) <= 0) return {};
  return cat("((TotalSlot", name, " ?: ", name, ") >= ", value, ")");
}

}  // namespace

std::string slot_constraint(std::string_view submit_lines) {
  string_map commands;  // a later line replaces an earlier one
  strings job_names;
  for (const auto& line : split(submit_lines, "\n")) {
    std::string_view value = line;
    const auto key = lowercase(trim(take_until(value, '=')));
    commands[key] = trim(value);
    if (key.starts_with('+')) job_names.push_back(key.substr(1));
    if (key.starts_with("my.")) job_names.push_back(key.substr(3));
  }
  const auto& requirements = commands["requirements"];
  const bool has_macros = replace_all(requirements, "$(DOLLAR)", "").contains('$');
  const bool is_replaced = std::ranges::contains(job_names, "requirements");
  if (has_macros || is_replaced || requirements.size() > max_requirements_size) return {};

  const auto expression = replace_all(requirements, "$(DOLLAR)", "$");
  const auto tokens = classad_tokens(expression);
  std::vector<token_span> conditions;
  collect_conditions(tokens, 0, conditions);
  strings all;
  for (const auto condition : conditions) all.push_back(as_slot_condition(condition, job_names));
  for (const auto& [key, value] : commands) all.push_back(resource_condition(key, value));
  std::erase(all, "");
  auto constraint = join(all, " && ");
  if (constraint.size() > 4 * max_requirements_size) constraint.clear();
  return constraint;
}

const largest_slots* matching_slots::find(const shared_text& submit_lines, const plan::resources& needs, instant now) {
  if (submit_lines != last_lines_) {
    last_lines_ = submit_lines;
    last_constraint_ = slot_constraint(submit_lines.str());
  }
  const bool has_room = answers_.size() < max_constraints || answers_.contains(last_constraint_);
  if (last_constraint_.empty() || !has_room) return nullptr;
  auto& known = answers_[last_constraint_];
  known.wanted = now;
  if (!known.sizes) return nullptr;
  if (!known.sizes->fit(needs)) known.rules_out_a_job = true;
  return &*known.sizes;
}

strings matching_slots::due(instant now, std::size_t limit) {
  std::erase_if(answers_, [now](const auto& each) { return now > each.second.wanted + answer_lifetime; });
  std::multimap<std::optional<instant>, const std::string*> by_age;
  for (const auto& [constraint, known] : answers_) {
    const bool is_fresh = known.sizes && known.checked > now - answer_lifetime;
    if (!is_fresh || known.rules_out_a_job) by_age.emplace(known.checked, &constraint);
  }
  strings constraints;
  for (const auto& [checked, constraint] : by_age) {
    if (constraints.size() < limit) constraints.push_back(*constraint);
  }
  return constraints;
}

void matching_slots::record(const std::string& constraint, std::optional<largest_slots> sizes, instant now) {
  const auto known = answers_.find(constraint);
  if (known == answers_.end()) return;
  known->second = {.sizes = std::move(sizes), .wanted = known->second.wanted, .checked = now};
}

}  // namespace interlink::capacity
