#include "common/util/json.hpp"

#include <algorithm>
#include <boost/json/src.hpp>

namespace interlink {

result<json::value> parse_json(std::string_view text, json::storage_ptr storage) {
  json::parse_options options;
  options.max_depth = max_json_depth;
  boost::system::error_code failure;
  auto value = json::parse(text, failure, std::move(storage), options);
  if (failure) return fail("not valid JSON: " + failure.message(), fault::malformed);
  return value;
}

std::string to_text(const json::value& value) { return json::serialize(value); }

std::string json_string(std::string_view text) {
  const bool plain = std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; });
  return plain ? cat("\"", text, "\"") : json::serialize(json::string_view(valid_utf8(text)));
}

const json::value& field::value() const {
  if (value_ == nullptr) refuse("is required");
  return *value_;
}

const json::object* field::object() const {
  if (value_ != nullptr && !value_->is_object()) refuse("must be an object");
  return value_ != nullptr ? &value_->get_object() : nullptr;
}

std::string field::path_of(std::string_view key) const { return cat(path_, path_.empty() ? "" : ".", key); }

field field::operator[](std::string_view key) const {
  const auto* members = object();
  return {members != nullptr ? members->if_contains(key) : nullptr, path_of(key)};
}

std::vector<field> field::items() const {
  std::vector<field> found;
  if (value_ == nullptr) return found;
  if (!value_->is_array()) refuse("must be a list");
  if (value_->get_array().size() > 65536) refuse("has more than 65536 items");
  for (const auto& item : value_->get_array()) found.emplace_back(item, cat(path_, "[", found.size(), "]"));
  return found;
}

std::vector<std::pair<std::string, field>> field::members() const {
  std::vector<std::pair<std::string, field>> found;
  if (const auto* all = object()) {
    if (all->size() > 65536) refuse("has more than 65536 members");
    for (const auto& member : *all) found.emplace_back(member.key(), field(member.value(), path_of(member.key())));
  }
  return found;
}

std::string field::text(std::string_view fallback) const {
  if (value_ == nullptr) return std::string(fallback);
  if (!value_->is_string()) refuse("must be a string");
  return std::string(value_->get_string().empty() ? fallback : std::string_view(value_->get_string()));
}

std::string field::required_text() const {
  auto found = text();
  if (found.empty()) refuse("is required");
  return found;
}

std::string field::choice(std::initializer_list<std::string_view> choices) const {
  auto found = text(*choices.begin());
  if (std::ranges::find(choices, found) == choices.end()) {
    refuse(cat(quote(found), " is not one of ", join(strings(choices.begin(), choices.end()), ", ")));
  }
  return found;
}

strings field::texts() const {
  strings found;
  for (const auto& item : items()) found.push_back(item.text());
  return found;
}

string_map field::text_map() const {
  string_map found;
  for (const auto& [key, member] : members()) found[key] = member.text();
  return found;
}

bool field::flag() const {
  if (value_ != nullptr && !value_->is_bool()) refuse("must be true or false");
  return value_ != nullptr && value_->get_bool();
}

std::int64_t field::number(std::int64_t fallback, std::int64_t min, std::int64_t max) const {
  if (value_ == nullptr) return fallback;
  // A value that was built, not parsed, can hold a small number as unsigned.
  boost::system::error_code failure;
  const auto found = value_->to_number<std::int64_t>(failure);
  const bool is_whole = !failure && !value_->is_double();
  if (!is_whole || found < min || found > max) refuse(cat("must be a whole number from ", min, " to ", max));
  return found;
}

void field::refuse(std::string_view why, fault kind) const {
  throw validation_error(cat(path_.empty() ? "the document" : one_line(path_), ": ", why), kind);
}

}  // namespace interlink
