#pragma once

#include <set>
#include <string>
#include <string_view>

/// Tells a mistyped key from one that belongs to another program.
namespace interlink::config {

/// A key, and the dotted path of the section that it is in. The top level's path is empty.
struct key_path {
  std::string section;
  std::string key;
  auto operator<=>(const key_path&) const = default;

  [[nodiscard]] std::string dotted() const;
};

using known_keys = std::set<key_path>;

/// The known key that was most likely meant. One of another section is offered only if it is the same word, which
/// points to wrong indentation.
key_path nearest_key(const key_path& unknown, const known_keys& known);
/// Whether `typed` is `name` but for case, `_`, `-` and one slip of the keyboard, or two in a long name.
bool is_near_miss(std::string_view typed, std::string_view name);

}  // namespace interlink::config
