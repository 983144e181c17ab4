#include "cli/pool/yaml_text.hpp"

#include <yaml-cpp/emitter.h>

#include <algorithm>

#include "daemon/config/yaml.hpp"

namespace interlink::pool {
namespace {

/// yaml-cpp itself would leave `true`, `1e3` and `null` bare.
bool can_be_plain(std::string_view text) {
  const auto lower = lowercase(text);
  return is_word(text, "-_./") && ((lower[0] >= 'a' && lower[0] <= 'z') || lower[0] == '/') && lower.size() > 1 &&
         lower != "null" && !config::yaml_flag(text);
}

/// A `|` block with no indicators keeps only such text as it is.
bool can_be_block(std::string_view text) {
  return text.ends_with('\n') && text[0] > ' ' && text[text.size() - 2] > ' ' &&
         std::ranges::all_of(text, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); });
}

void emit_text(YAML::Emitter& out, std::string_view text) {
  if (can_be_block(text)) {
    text.remove_suffix(1);
    out << YAML::Literal;
  } else if (!can_be_plain(text)) {
    out << YAML::DoubleQuoted;
  }
  out << std::string(text);
}

void emit_value(YAML::Emitter& out, const json::value& value) {
  if (const auto* members = value.if_object()) {
    out << (members->empty() ? YAML::Flow : YAML::Block) << YAML::BeginMap;
    for (const auto& member : *members) {
      if (!can_be_plain(member.key())) out << YAML::DoubleQuoted;
      out << std::string(member.key());
      emit_value(out, member.value());
    }
    out << YAML::EndMap;
  } else if (const auto* items = value.if_array()) {
    out << (items->empty() ? YAML::Flow : YAML::Block) << YAML::BeginSeq;
    for (const auto& item : *items) emit_value(out, item);
    out << YAML::EndSeq;
  } else if (const auto* text = value.if_string()) {
    emit_text(out, *text);
  } else if (value.is_null()) {
    out << YAML::Null;
  } else {
    out << to_text(value);
  }
}

}  // namespace

std::string to_yaml(const json::value& value) {
  YAML::Emitter out;
  out.SetOutputCharset(YAML::EscapeNonAscii);
  emit_value(out, value);
  return cat(out.c_str(), "\n");
}

}  // namespace interlink::pool
