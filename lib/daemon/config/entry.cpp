#include "daemon/config/entry.hpp"

#include <algorithm>

namespace interlink::config {
namespace {

constexpr std::size_t max_warnings = 50;
/// Each is compared with every known key.
constexpr std::size_t max_unknown_keys = 1000;

bool is_blank(const yaml_node& node) {
  return node.kind == yaml_node::shape::null || (node.kind == yaml_node::shape::scalar && trim(node.text).empty());
}

}  // namespace

entry::entry(document* file, const yaml_node* node, std::string path, int line)
    : file_(file),
      node_(node != nullptr && !is_blank(*node) ? node : nullptr),
      path_(std::move(path)),
      line_(node != nullptr ? node->line : line) {}

entry entry::below(const yaml_node* child, std::string_view key) const {
  return {file_, child, key_path{path_, std::string(key)}.dotted(), line_};
}

void entry::expect_map() const {
  if (node_->kind == yaml_node::shape::scalar || (node_->kind == yaml_node::shape::list && !node_->children.empty())) {
    refuse("must be a map, with lines such as `Key: value`");
  }
}

entry entry::operator[](std::string_view key) const {
  file_->known_.insert({path_, std::string(key)});
  if (node_ == nullptr) return below(nullptr, key);
  expect_map();
  if (file_->seen_.insert(node_).second) file_->sections_.push_back(*this);
  const auto found = std::ranges::find(node_->children, key, &yaml_node::key);
  return below(found != node_->children.end() ? &*found : nullptr, key);
}

std::vector<entry> entry::items() const {
  if (node_ == nullptr) return {};
  if (node_->kind == yaml_node::shape::scalar) return {*this};
  if (node_->kind == yaml_node::shape::map && !node_->children.empty()) {
    refuse("must be a list, with lines such as `- item`");
  }
  std::vector<entry> found;
  for (int index = 0; const auto& child : node_->children) {
    if (entry item(file_, &child, cat(path_, "[", index++, "]"), line_); item) found.push_back(std::move(item));
  }
  return found;
}

std::vector<std::pair<std::string, entry>> entry::members() const {
  std::vector<std::pair<std::string, entry>> found;
  if (node_ == nullptr) return found;
  expect_map();
  for (const auto& child : node_->children) found.emplace_back(child.key, below(&child, child.key));
  return found;
}

std::string entry::text(std::string_view fallback) const {
  if (node_ == nullptr) return std::string(fallback);
  if (node_->kind != yaml_node::shape::scalar) {
    if (node_->children.empty()) return std::string(fallback);
    refuse("must be a single value; put it in quotes if it has a colon or brackets");
  }
  if (node_->text.contains('\0')) refuse("must not contain a NUL character");
  return node_->text;
}

std::string entry::line(std::string_view fallback) const {
  std::string found(trim(text(fallback)));
  if (has_control_characters(found)) refuse("must be one line, without tabs or control characters");
  return found;
}

std::string entry::required_line() const {
  auto found = line();
  if (found.empty()) refuse("is required");
  return found;
}

std::string entry::choice(std::initializer_list<std::string_view> choices) const {
  const auto given = line(*choices.begin());
  for (const auto each : choices) {
    if (lowercase(each) == lowercase(given)) return std::string(each);
  }
  refuse(cat(quote(given), " is not one of ", join(strings(choices.begin(), choices.end()), ", ")));
}

bool entry::flag(bool fallback) const {
  const auto given = line(fallback ? "true" : "false");
  const auto found = given == "0" || given == "1" ? given == "1" : yaml_flag(given);
  if (!found) refuse(cat(quote(given), " is neither true nor false"));
  return *found;
}

int entry::number(int fallback, int minimum, int maximum) const {
  const auto given = line(cat(fallback));
  const auto found = to_number<int>(given);
  if (!found || *found < minimum || *found > maximum) {
    refuse(cat(quote(given), " is not a whole number from ", minimum, " to ", maximum));
  }
  return *found;
}

std::optional<k8s::quantity> entry::amount() const {
  const auto given = line();
  if (given.empty()) return std::nullopt;
  const auto found = k8s::quantity::parse(given);
  if (!found) refuse(cat(quote(given), " is not a quantity such as 2, 500m or 1.5Gi"));
  return found;
}

json::object entry::object() const {
  if (node_ == nullptr) return {};
  expect_map();
  return node_->kind == yaml_node::shape::map ? to_json(*node_).as_object() : json::object();
}

std::string entry::located(std::string_view why) const {
  return cat(file_->name_, ":", std::max(line_, 1), ": ", path_.empty() ? "the file" : one_line(path_, 200), ": ", why);
}

void entry::warn(std::string_view why) const {
  if (file_->warnings_.size() < max_warnings) file_->warnings_.push_back(located(why));
}

void entry::refuse(std::string_view why) const { throw validation_error(located(why)); }

document::document(std::string_view yaml, std::string_view name) : name_(name) {
  auto parsed = parse_yaml(yaml, name);
  if (!parsed) throw validation_error(parsed.error().message);
  if (parsed->size() > 1)
    throw validation_error(cat(name, ":", (*parsed)[1].line, ": the file must hold one YAML document"));
  if (!parsed->empty()) root_ = std::move(parsed->front());
}

entry document::root() { return {this, &root_, "", 1}; }

bool document::has_section(std::string_view name) const {
  return std::ranges::contains(root_.children, name, &yaml_node::key);
}

std::vector<unknown_key> document::unknown_keys() const {
  std::vector<unknown_key> all;
  for (const auto& section : sections_) {
    for (const auto& child : section.node_->children) {
      const key_path path{section.path_, child.key};
      if (known_.contains(path)) continue;
      if (all.size() == max_unknown_keys) section.refuse(cat("has more than ", max_unknown_keys, " unknown keys"));
      all.push_back({section.below(&child, child.key), path, nearest_key(path, known_)});
    }
  }
  return all;
}

strings document::warnings() const {
  auto all = warnings_;
  for (const auto& unknown : unknown_keys()) {
    if (all.size() >= max_warnings) break;
    all.push_back(unknown.place.located("unknown key, ignored; the nearest known one is " + unknown.nearest.dotted()));
  }
  return all;
}

}  // namespace interlink::config
