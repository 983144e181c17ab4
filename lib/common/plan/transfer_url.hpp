#pragma once

#include "common/util/result.hpp"
#include "common/util/text.hpp"

namespace interlink::config {

/// A URL for one of HTCondor's transfer plugins, in normal form: no dot segments, and no character that means anything
/// in a submit file, a ClassAd string or a list of files.
struct transfer_url {
  std::string scheme;
  std::string login;  // with its @, if there is one
  std::string server;
  strings segments;   // percent-encoded. The last is empty if the path ends in a slash.
  std::string query;  // with its ?, if there is one

  /// A failure does not repeat the text, which may hold a signature.
  static result<transfer_url> parse(std::string_view text);

  [[nodiscard]] std::string text() const;
  /// Without its login and its query.
  [[nodiscard]] std::string redacted() const;
  /// The last segment, decoded; empty if the URL names a directory.
  [[nodiscard]] std::string base_name() const;
  [[nodiscard]] bool has_parameter(std::string_view name) const;
  /// Whether it is `prefix`, or lies in that directory. Logins and queries do not count.
  [[nodiscard]] bool lies_below(const transfer_url& prefix) const;
};

/// Any text, with the login and the query taken out of each URL in it.
std::string without_signatures(std::string_view text);

}  // namespace interlink::config
