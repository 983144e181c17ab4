#include "daemon/config/yaml.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <sstream>

namespace interlink::config {
namespace {

using shape = yaml_node::shape;

/// Text from a web page or a word processor has these, and YAML takes them for letters.
constexpr std::string_view no_break_space = "\u00a0";
constexpr std::string_view no_break_advice = "the line has a no-break space; type a plain one";

/// Builds the trees within a budget, which every copy of an anchored value is charged to.
class tree_builder : public YAML::EventHandler {
 public:
  std::vector<yaml_node> take() { return std::move(documents_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    anchors_.clear();
    if (++document_count_ > 4096) throw YAML::ParserException(mark, "unexpected text, or too many documents");
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add({.line = mark.line + 1}, anchor); }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    if (valid_utf8(value) != value) throw YAML::ParserException(mark, "the text is not UTF-8; save the file as UTF-8");
    add({.kind = shape::scalar, .plain = tag == "?", .line = mark.line + 1, .text = value}, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw YAML::ParserException(mark, "an alias refers to a value that holds it");
    charge(found->second, open_.size(), mark.line + 1);
    add(found->second, YAML::NullAnchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    begin({.kind = shape::list, .line = mark.line + 1}, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    begin({.kind = shape::map, .line = mark.line + 1}, anchor);
  }
  void OnSequenceEnd() override { end(); }
  void OnMapEnd() override {
    pair_up(open_.back().first);
    end();
  }

 private:
  [[noreturn]] static void reject(int line, const std::string& why) {
    YAML::Mark mark;
    mark.line = line - 1;
    throw YAML::ParserException(mark, why);
  }

  void charge(const yaml_node& node, std::size_t depth, int line) {
    spent_ += sizeof node + node.key.size() + node.text.size();
    if (spent_ > 8 * max_yaml_bytes) reject(line, "the file is too large once its aliases are expanded");
    if (depth >= max_json_depth) reject(line, "the values are nested too deeply");
    for (const auto& child : node.children) charge(child, depth + 1, line);
  }

  void begin(yaml_node node, YAML::anchor_t anchor) {
    charge(node, open_.size(), node.line);
    open_.emplace_back(std::move(node), anchor);
  }

  void end() {
    auto [node, anchor] = std::move(open_.back());
    open_.pop_back();
    add(std::move(node), anchor);
  }

  void add(yaml_node node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor || node.children.empty()) charge(node, open_.size(), node.line);
    if (anchor != YAML::NullAnchor) anchors_[anchor] = node;
    if (!open_.empty()) {
      open_.back().first.children.push_back(std::move(node));
    } else if (node.kind != shape::null) {
      documents_.push_back(std::move(node));
    }
  }

  /// Turns the alternating keys and values into members.
  static void pair_up(yaml_node& map) {
    auto flat = std::exchange(map.children, {});
    std::vector<yaml_node> merged;
    std::set<std::string> keys;
    for (std::size_t at = 0; at + 1 < flat.size(); at += 2) {
      const auto& key = flat[at];
      auto& value = flat[at + 1];
      if (key.kind != shape::scalar) reject(key.line, "a key must be plain text");
      if (key.plain && key.text.contains(no_break_space)) reject(key.line, std::string(no_break_advice));
      value.key = key.text;
      value.line = key.line;
      if (key.plain && key.text == "<<") {
        if (value.kind == shape::list) std::ranges::move(value.children, std::back_inserter(merged));
        if (value.kind != shape::list) merged.push_back(std::move(value));
        continue;
      }
      if (!keys.insert(key.text).second) reject(key.line, cat(one_line(key.text, 80), ": the key is given twice"));
      map.children.push_back(std::move(value));
    }
    for (auto& source : merged) {
      if (source.kind != shape::map) reject(source.line, "<< must name a map");
      for (auto& member : source.children) {
        if (keys.insert(member.key).second) map.children.push_back(std::move(member));
      }
    }
  }

  std::vector<yaml_node> documents_;
  std::vector<std::pair<yaml_node, YAML::anchor_t>> open_;
  std::map<YAML::anchor_t, yaml_node> anchors_;
  std::size_t spent_ = 0;
  int document_count_ = 0;
};

/// JSON writes a character past U+FFFF as two escapes, and YAML as one.
std::string join_surrogates(std::string_view text) {
  std::string joined;
  while (text.contains('\\')) {
    joined.append(take_until(text, '\\')).append("\\");
    const auto high = text.starts_with('u') ? to_number<unsigned>(text.substr(1, 4), 16).value_or(0) : 0;
    if (high < 0xd800 || high > 0xdbff || text.size() < 11) {
      joined += text.substr(0, 1);
      text.remove_prefix(1);
      continue;
    }
    const auto low = to_number<unsigned>(text.substr(7, 4), 16).value_or(0);
    const auto digits = to_hex(0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff));
    joined += cat("U", std::string(8 - digits.size(), '0'), digits);
    text.remove_prefix(11);
  }
  return joined.append(text);
}

std::string normalised_yaml(std::string_view text) {
  // yaml-cpp decodes UTF-16 and UTF-32 itself, and they are the only encodings with NUL bytes.
  if (text.contains('\0')) return std::string(text);
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  const auto lines = replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");
  return parse_json(lines) ? join_surrogates(lines) : lines;
}

/// The parser's own messages, such as "illegal map value", seldom name a cause that cannot be seen. It may notice the
/// fault a line late.
std::string syntax_error(std::string_view text, int line, const std::string& message) {
  std::string_view before;
  for (int skipped = 1; skipped < line; ++skipped) before = take_until(text, '\n');
  for (const auto& [number, suspect] : {std::pair{line, take_until(text, '\n')}, {line - 1, before}}) {
    const auto indent = suspect.substr(0, suspect.find_first_not_of(" \t"));
    if (indent.contains('\t')) return cat(number, ": the line is indented with a tab; use spaces");
    if (suspect.contains(no_break_space)) return cat(number, ": ", no_break_advice);
    const bool has_bare_wildcard = suspect.contains("*/") && !suspect.contains("\"*/") && !suspect.contains("'*/");
    if (has_bare_wildcard) return cat(number, ": to YAML a * begins an alias; write the key in quotes, as \"*/NAME\"");
    if (suspect.starts_with("```")) return cat(number, ": this is Markdown's code fence; remove it");
  }
  return cat(line, ": ", one_line(message));
}

std::optional<std::int64_t> yaml_integer(std::string_view text) {
  if (text.starts_with("0x")) return to_number(text.substr(2), 16);
  if (text.starts_with("0o")) return to_number(text.substr(2), 8);
  return to_number(text.substr(text.starts_with('+') ? 1 : 0), text.starts_with('0') ? 8 : 10);
}

json::value typed_scalar(const std::string& text) {
  if (const auto flag = yaml_flag(text)) return *flag;
  if (const auto whole = yaml_integer(text)) return *whole;
  double real = 0;
  const std::string_view digits = text;
  const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), real);
  if (failure == std::errc{} && end == digits.end() && std::isfinite(real)) return real;
  return json::string(text);
}

}  // namespace

result<std::vector<yaml_node>> parse_yaml(std::string_view text, std::string_view name) {
  if (text.size() > max_yaml_bytes) return fail(cat(name, ": the file is larger than 4 MiB"), fault::malformed);
  const auto lines = normalised_yaml(text);
  try {
    std::istringstream input(lines);
    YAML::Parser parser(input);
    tree_builder builder;
    while (parser.HandleNextDocument(builder)) {
    }
    return builder.take();
  } catch (const YAML::Exception& thrown) {
    const int line = std::max(thrown.mark.line, 0) + 1;
    return fail(cat(name, ":", syntax_error(lines, line, thrown.msg)), fault::malformed);
  }
}

std::optional<bool> yaml_flag(std::string_view text) {
  const auto word = lowercase(text.substr(0, 6));
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

json::value to_json(const yaml_node& node) {
  if (node.kind == shape::null) return nullptr;
  if (node.kind == shape::scalar) return node.plain ? typed_scalar(node.text) : json::value(json::string(node.text));
  if (node.kind == shape::list) {
    json::array items;
    for (const auto& child : node.children) items.push_back(to_json(child));
    return items;
  }
  json::object members;
  for (const auto& child : node.children) members[child.key] = to_json(child);
  return members;
}

}  // namespace interlink::config
