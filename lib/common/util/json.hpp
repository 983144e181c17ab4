#pragma once

#include <boost/json/value.hpp>
#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/util/result.hpp"
#include "common/util/text.hpp"

namespace interlink {

namespace json = boost::json;

using string_map = std::map<std::string, std::string, std::less<>>;

inline constexpr std::size_t max_json_depth = 64;

result<json::value> parse_json(std::string_view text, json::storage_ptr storage = {});
std::string to_text(const json::value& value);
/// A JSON string literal. Bytes that are not UTF-8 become '?'.
std::string json_string(std::string_view text);

/// Unwinds a reader to its `try_parse` call, which turns it into a value.
class validation_error : public std::runtime_error {
 public:
  explicit validation_error(const std::string& message, fault kind = fault::malformed)
      : runtime_error(message), kind_(kind) {}
  [[nodiscard]] fault kind() const { return kind_; }

 private:
  fault kind_;
};

/// Runs a reader that may throw `validation_error`.
template <class Reader>
auto try_parse(const Reader& reader) -> result<decltype(reader())> {
  try {
    return reader();
  } catch (const validation_error& invalid) {
    return fail(invalid.what(), invalid.kind());
  }
}

/// A place in a JSON document that knows its path, so that a validation error names the field.
/// Null counts as absent, and an absent field gives the fallback or nothing.
class field {
 public:
  field(const json::value& value, std::string path) : field(&value, std::move(path)) {}

  explicit operator bool() const { return value_ != nullptr; }
  field operator[](std::string_view key) const;
  [[nodiscard]] const std::string& path() const { return path_; }
  /// Refuses a field that is absent.
  [[nodiscard]] const json::value& value() const;

  [[nodiscard]] std::vector<field> items() const;
  [[nodiscard]] std::vector<std::pair<std::string, field>> members() const;
  [[nodiscard]] std::string text(std::string_view fallback = {}) const;
  [[nodiscard]] std::string required_text() const;
  /// One of `choices`; the first if absent.
  [[nodiscard]] std::string choice(std::initializer_list<std::string_view> choices) const;
  [[nodiscard]] strings texts() const;
  [[nodiscard]] string_map text_map() const;
  [[nodiscard]] bool flag() const;
  [[nodiscard]] std::int64_t number(std::int64_t fallback, std::int64_t min = 0, std::int64_t max = INT32_MAX) const;

  [[noreturn]] void refuse(std::string_view why, fault kind = fault::malformed) const;

 private:
  field(const json::value* value, std::string path)
      : value_(value != nullptr && !value->is_null() ? value : nullptr), path_(std::move(path)) {}
  [[nodiscard]] const json::object* object() const;
  [[nodiscard]] std::string path_of(std::string_view key) const;

  const json::value* value_;
  std::string path_;
};

}  // namespace interlink
