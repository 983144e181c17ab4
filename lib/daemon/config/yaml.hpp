#pragma once

#include "common/util/json.hpp"

namespace interlink::config {

inline constexpr std::size_t max_yaml_bytes = 4 << 20;

/// A YAML value that remembers its line. Aliases and merge keys are resolved, and a map's keys are distinct.
struct yaml_node {
  enum class shape : std::uint8_t { null, scalar, list, map };

  shape kind = shape::null;
  bool plain = false;  // a scalar without quotes or a tag, which may stand for a number or a Boolean
  int line = 0;        // in a map, that of the key
  std::string key;
  std::string text;
  std::vector<yaml_node> children;
};

/// The non-empty documents in a file of UTF-8 or UTF-16 with any line ends. A failure starts with `name` and the line.
result<std::vector<yaml_node>> parse_yaml(std::string_view text, std::string_view name);
/// YAML 1.1's spellings of true and false, such as `yes` and `Off`.
std::optional<bool> yaml_flag(std::string_view text);
/// Types the plain scalars as kubectl does.
json::value to_json(const yaml_node& node);

}  // namespace interlink::config
