#include "common/util/text.hpp"

#include <algorithm>
#include <array>
#include <cctype>

namespace interlink {
namespace {

constexpr std::string_view base64_alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7f; }

/// The length of the character that `bytes` starts with, or 0 if it is not well-formed.
std::size_t character_length(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return 1;
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > bytes.size()) return 0;
  std::uint32_t code = lead & (0x7fU >> length);
  for (const char c : bytes.substr(1, length - 1)) {
    if ((c & 0xc0) != 0x80) return 0;
    code = code << 6 | (c & 0x3f);
  }
  constexpr std::array<std::uint32_t, 5> min_code{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < min_code.at(length) || code > 0x10ffff || surrogate ? 0 : length;
}

}  // namespace

std::string concat(std::initializer_list<std::string_view> parts) {
  std::size_t size = 0;
  for (const auto part : parts) size += part.size();
  std::string text;
  text.reserve(size);
  for (const auto part : parts) text += part;
  return text;
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string text;
  for (const auto& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const auto first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

strings split(std::string_view text, std::string_view separators) {
  strings chunks;
  for (auto at = text.find_first_not_of(separators); at != std::string_view::npos;) {
    const auto end = text.find_first_of(separators, at);
    chunks.emplace_back(text.substr(at, end - at));
    at = text.find_first_not_of(separators, end);
  }
  return chunks;
}

std::string_view take_until(std::string_view& text, char separator) {
  const auto head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string changed;
  for (auto at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    changed.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return changed.append(text);
}

bool is_word(std::string_view text, std::string_view extra) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || extra.contains(c);
  });
}

bool has_control_characters(std::string_view text) { return std::ranges::any_of(text, is_control); }

std::string valid_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const auto length = character_length(bytes);
    text += length > 0 ? bytes.substr(0, length) : "?";
    bytes.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return text;
}

std::string one_line(std::string_view text, std::size_t limit) {
  text = trim(text);
  auto line = valid_utf8(text.substr(0, limit));
  std::ranges::replace_if(line, is_control, ' ');
  return text.size() > limit ? line + "..." : line;
}

std::string quote(std::string_view text) { return cat("\"", one_line(text, 260), "\""); }

std::string to_base64(std::string_view bytes) {
  std::string text;
  text.reserve((bytes.size() + 2) / 3 * 4);
  std::uint32_t bits = 0;
  int count = 0;
  for (const char c : bytes) {
    bits = bits << 8 | static_cast<unsigned char>(c);
    for (count += 8; count >= 6; count -= 6) text += base64_alphabet[bits >> (count - 6) & 63];
  }
  if (count > 0) text += base64_alphabet[bits << (6 - count) & 63];
  text.append((4 - text.size() % 4) % 4, '=');
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  static constexpr auto values = [] {
    std::array<int, 256> table{};
    table.fill(-1);
    for (int value = 0; const char c : base64_alphabet) table.at(c) = value++;
    table['-'] = 62;
    table['_'] = 63;
    return table;
  }();
  text = text.substr(0, text.find_last_not_of("=\r\n") + 1);
  std::string bytes;
  std::uint32_t bits = 0;
  int count = 0;
  for (const char c : text) {
    if (c == '\n' || c == '\r') continue;
    const int value = values.at(static_cast<unsigned char>(c));
    if (value < 0) return std::nullopt;
    bits = bits << 6 | static_cast<std::uint32_t>(value);
    count += 6;
    if (count >= 8) {
      count -= 8;
      bytes += static_cast<char>(bits >> count);
    }
  }
  if (count == 6) return std::nullopt;
  return bytes;
}

std::string to_hex(std::uint64_t value) {
  std::array<char, 16> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value, 16).ptr};
}

std::uint64_t stable_hash(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : bytes) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

std::optional<strings> shell_words(std::string_view text) {
  strings words;
  bool in_word = false;
  char open_quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (open_quote == 0 && (c == ' ' || c == '\t' || c == '\n')) {
      in_word = false;
      continue;
    }
    if (!in_word) words.emplace_back();
    in_word = true;
    const bool escapes = c == '\\' && at + 1 < text.size() && open_quote != '\'' &&
                         (open_quote == 0 || std::string_view("\"\\$`").contains(text[at + 1]));
    if (escapes) {
      words.back() += text[++at];
    } else if (open_quote == 0 && (c == '\'' || c == '"')) {
      open_quote = c;
    } else if (open_quote != 0 && c == open_quote) {
      open_quote = 0;
    } else {
      words.back() += c;
    }
  }
  if (open_quote != 0) return std::nullopt;
  return words;
}

}  // namespace interlink
