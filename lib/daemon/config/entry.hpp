#pragma once

#include <optional>
#include <set>

#include "common/k8s/quantity.hpp"
#include "daemon/config/unknown_keys.hpp"
#include "daemon/config/yaml.hpp"

namespace interlink::config {

class document;

/// A place in a file of settings. It is `field` for what people type: a scalar is read as the type that is asked for,
/// quoted or not, and an empty one is absent. The readers throw `validation_error`, naming file, line and key.
class entry {
 public:
  explicit operator bool() const { return node_ != nullptr; }
  /// Also makes `key` a known one.
  entry operator[](std::string_view key) const;

  /// A lone scalar counts as a list of one. Empty items are left out.
  [[nodiscard]] std::vector<entry> items() const;
  /// For a map whose keys are the user's own.
  [[nodiscard]] std::vector<std::pair<std::string, entry>> members() const;
  /// As it was written, in any number of lines.
  [[nodiscard]] std::string text(std::string_view fallback = {}) const;
  /// Trimmed, and without control characters.
  [[nodiscard]] std::string line(std::string_view fallback = {}) const;
  [[nodiscard]] std::string required_line() const;
  /// One of `choices`, matched in any case; the first if absent.
  [[nodiscard]] std::string choice(std::initializer_list<std::string_view> choices) const;
  [[nodiscard]] bool flag(bool fallback) const;
  [[nodiscard]] int number(int fallback, int minimum, int maximum) const;
  [[nodiscard]] std::optional<k8s::quantity> amount() const;
  /// A map that is passed on to Kubernetes as it is.
  [[nodiscard]] json::object object() const;
  [[nodiscard]] bool is_plain() const { return node_ != nullptr && node_->plain; }

  void warn(std::string_view why) const;
  [[noreturn]] void refuse(std::string_view why) const;

 private:
  friend class document;
  entry(document* file, const yaml_node* node, std::string path, int line);
  [[nodiscard]] std::string located(std::string_view why) const;
  [[nodiscard]] entry below(const yaml_node* child, std::string_view key) const;
  void expect_map() const;

  document* file_;
  const yaml_node* node_;
  std::string path_;
  int line_;
};

/// A key of a file that its reader never asked for.
struct unknown_key {
  entry place;
  key_path path;
  key_path nearest;  // of the known ones
};

/// A file of settings, which notes the keys that its reader asks for.
class document {
 public:
  /// Throws `validation_error`.
  document(std::string_view yaml, std::string_view name);

  entry root();
  /// Whether the top level has this key, even with no value.
  [[nodiscard]] bool has_section(std::string_view name) const;
  /// To be called once all is read. Throws `validation_error` if there are too many.
  [[nodiscard]] std::vector<unknown_key> unknown_keys() const;
  /// Likewise: the reader's own warnings, and one for each unknown key.
  [[nodiscard]] strings warnings() const;

 private:
  friend class entry;

  std::string name_;
  yaml_node root_;
  std::vector<entry> sections_;
  std::set<const yaml_node*> seen_;
  known_keys known_;
  strings warnings_;
};

}  // namespace interlink::config
