#pragma once

#include <charconv>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace interlink {

using strings = std::vector<std::string>;

/// Joins the parts with nothing between them.
std::string concat(std::initializer_list<std::string_view> parts);
std::string join(std::span<const std::string> parts, std::string_view separator);
std::string_view trim(std::string_view text);
/// The non-empty substrings between any of the separator characters.
strings split(std::string_view text, std::string_view separators);
/// Returns what precedes the first separator (or all of it), and leaves the rest in `text`.
std::string_view take_until(std::string_view& text, char separator);
/// Cuts `text` to its last `size` bytes.
inline void keep_end(std::string& text, std::size_t size) { text.erase(0, text.size() - std::min(text.size(), size)); }
std::string lowercase(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
/// Whether `text` is non-empty and holds only ASCII letters, digits and the characters of `extra`.
bool is_word(std::string_view text, std::string_view extra);
bool has_control_characters(std::string_view text);

/// Valid UTF-8: every byte that is not part of a character becomes '?'.
std::string valid_utf8(std::string_view bytes);
/// Foreign text made fit for a message: one line of valid UTF-8, at most about `limit` bytes.
std::string one_line(std::string_view text, std::size_t limit = 600);
/// `one_line` in quotation marks, short enough to echo a bad value.
std::string quote(std::string_view text);

std::string to_base64(std::string_view bytes);
/// Reads the standard and the URL-safe alphabet, padded or not.
std::optional<std::string> from_base64(std::string_view text);
std::string to_hex(std::uint64_t value);
/// A hash that stays the same between releases (FNV-1a); for names, not for security.
std::uint64_t stable_hash(std::string_view bytes);

/// Splits as a POSIX shell does, honouring quotes and backslashes but expanding nothing.
/// Empty if a quote is left open.
std::optional<strings> shell_words(std::string_view text);

/// The whole of `text` as a number.
template <class T = std::int64_t>
std::optional<T> to_number(std::string_view text, int base = 10) {
  T value{};
  const auto [end, code] = std::from_chars(text.begin(), text.end(), value, base);
  if (code != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

/// Strings and integers, one after the other. Far lighter to compile than std::format.
template <class... Parts>
std::string cat(const Parts&... parts) {
  const auto as_text = []<class T>(const T& part) {
    if constexpr (std::is_arithmetic_v<T>) {
      static_assert(std::is_integral_v<T> && !std::is_same_v<T, char>);
      return std::to_string(part);
    } else {
      return std::string_view(part);
    }
  };
  return concat({as_text(parts)...});
}

}  // namespace interlink
