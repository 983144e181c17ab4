#include "common/plan/transfer_url.hpp"

#include <algorithm>
#include <boost/url/encode.hpp>
#include <boost/url/grammar/lut_chars.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <boost/url/url_view.hpp>

namespace interlink::config {
namespace {

namespace urls = boost::urls;

constexpr std::size_t max_url = 4096;
constexpr auto harmless_characters = urls::unreserved_chars + urls::grammar::lut_chars(":/?@!&+=[]");

std::string decoded(const std::string& encoded) { return urls::pct_string_view(encoded).decode(); }

std::string server_of(const urls::url_view& url, std::string_view scheme) {
  const bool is_secure = scheme == "https" || scheme == "davs";
  const bool is_plain = scheme == "http" || scheme == "dav";
  const bool has_usual_port = (is_secure && url.port() == "443") || (is_plain && url.port() == "80");
  auto host = lowercase(std::string(url.encoded_host()));
  if (url.port().empty() || has_usual_port) return host;
  return cat(host, ":", std::string(url.port()));
}

result<strings> segments_of(const urls::url_view& url) {
  strings segments;
  bool ends_in_a_dot_segment = false;
  for (const auto segment : url.encoded_segments()) {
    const auto name = segment.decode();
    // Servers differ on whether these part two segments.
    if (name.contains('/') || name.contains('\\')) return fail("has a backslash or an encoded slash in its path");
    if (has_control_characters(name)) return fail("has a control character in its path");
    ends_in_a_dot_segment = name == "." || name == "..";
    if (name == ".." && !segments.empty()) segments.pop_back();
    if (!ends_in_a_dot_segment) segments.emplace_back(segment);
  }
  if (ends_in_a_dot_segment || segments.empty()) segments.emplace_back();
  return segments;
}

}  // namespace

result<transfer_url> transfer_url::parse(std::string_view text) {
  if (text.size() > max_url) return fail(cat("is longer than ", max_url, " bytes"));
  if (text.contains('#')) return fail("has a fragment; write # as %23");
  if (has_control_characters(text)) return fail("has a control character");
  // What is escaped already stays as it is.
  const auto escaped = replace_all(urls::encode(text, harmless_characters), "%25", "%");
  const auto url = urls::parse_uri(escaped);
  if (!url || !url->has_authority()) return fail("is not a URL such as https://example.org/file or file:///data/file");
  auto segments = segments_of(*url);
  if (!segments) return std::unexpected(segments.error());

  transfer_url parsed{.scheme = lowercase(std::string(url->scheme())), .segments = std::move(*segments)};
  parsed.server = server_of(*url, parsed.scheme);
  if (url->has_userinfo()) parsed.login = std::string(url->encoded_userinfo()) + "@";
  // HTCondor would take what follows a slash in the query for the file's name.
  if (url->has_query()) parsed.query = "?" + replace_all(std::string(url->encoded_query()), "/", "%2F");
  return parsed;
}

std::string transfer_url::text() const { return cat(scheme, "://", login, server, "/", join(segments, "/"), query); }

std::string transfer_url::redacted() const { return cat(scheme, "://", server, "/", join(segments, "/")); }

std::string transfer_url::base_name() const { return decoded(segments.back()); }

bool transfer_url::has_parameter(std::string_view name) const {
  const auto is_named = [name](const std::string& parameter) {
    return decoded(parameter.substr(0, parameter.find('='))) == name;
  };
  return std::ranges::any_of(split(query, "?&"), is_named);
}

bool transfer_url::lies_below(const transfer_url& prefix) const {
  std::span directories(prefix.segments);
  if (directories.back().empty()) directories = directories.first(directories.size() - 1);
  if (scheme != prefix.scheme || server != prefix.server || segments.size() < directories.size()) return false;
  return std::ranges::equal(directories, std::span(segments).first(directories.size()), {}, decoded, decoded);
}

std::string without_signatures(std::string_view text) {
  constexpr std::string_view separator = "://";
  std::string kept;
  for (auto start = text.find(separator); start != std::string_view::npos; start = text.find(separator)) {
    kept += text.substr(0, start + separator.size());
    text.remove_prefix(start + separator.size());
    auto url = text.substr(0, text.find_first_of(" \t\n\"'),;|"));
    text.remove_prefix(url.size());
    url = url.substr(0, url.find('?'));
    if (const auto login = url.substr(0, url.find('/')).rfind('@'); login != std::string_view::npos)
      url.remove_prefix(login + 1);
    kept += url;
  }
  return kept += text;
}

}  // namespace interlink::config
