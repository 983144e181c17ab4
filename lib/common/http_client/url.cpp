#include "common/http_client/url.hpp"

#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/parse_query.hpp>
#include <boost/url/rfc/pchars.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <boost/url/url.hpp>

namespace interlink::http_client {
namespace {

namespace urls = boost::urls;

std::optional<url> from_boost(const urls::url_view_base& parsed) {
  const bool secure = parsed.scheme_id() == urls::scheme::https;
  if (!secure && parsed.scheme_id() != urls::scheme::http) return std::nullopt;
  url found{.secure = secure, .host = parsed.host_address(), .target = std::string(parsed.encoded_target())};
  found.port = secure ? 443 : 80;
  if (parsed.has_port()) found.port = parsed.port_number();
  if (!found.target.starts_with('/')) found.target.insert(0, "/");
  if (found.port == 0 || !is_word(found.host, ".-_:")) return std::nullopt;
  return found;
}

}  // namespace

std::string authority(const url& where) {
  return where.host.contains(':') ? cat("[", where.host, "]:", where.port) : cat(where.host, ":", where.port);
}

std::optional<url> parse_url(std::string_view text) {
  const auto parsed = urls::parse_uri(text);
  if (!parsed) return std::nullopt;
  return from_boost(*parsed);
}

std::optional<url> follow(const url& base, std::string_view location) {
  const auto base_text = cat(base.secure ? "https://" : "http://", authority(base), escape_illegal(base.target));
  const auto location_text = escape_illegal(location);
  const auto from = urls::parse_uri(base_text);
  const auto step = urls::parse_uri_reference(location_text);
  if (!from || !step) return std::nullopt;
  // A full URL is taken as it is, since it may be signed.
  if (step->has_scheme()) return from_boost(*step);
  urls::url resolved;
  if (!urls::resolve(*from, *step, resolved)) return std::nullopt;
  // Boost keeps the steps that lead above the root, which the kubelet's client drops.
  auto segments = resolved.encoded_segments();
  while (!segments.empty() && segments.front() == "..") segments.erase(segments.begin());
  return from_boost(resolved);
}

std::string escape_illegal(std::string_view text) {
  constexpr auto legal = urls::pchars + urls::grammar::lut_chars("/?#[]");
  // What is escaped already stays as it is.
  return replace_all(urls::encode(text, legal), "%25", "%");
}

std::string escape(std::string_view text) { return urls::encode(text, urls::unreserved_chars); }

std::optional<std::vector<std::pair<std::string, std::string>>> parse_query(std::string_view query) {
  // Boost 1.83 reads a query up to the next zero byte, wherever the view ends.
  const std::string terminated(query);
  const auto parsed = urls::parse_query(terminated);
  if (!parsed) return std::nullopt;
  urls::encoding_opts as_a_form;
  as_a_form.space_as_plus = true;
  std::vector<std::pair<std::string, std::string>> found;
  for (const auto& each : *parsed) found.emplace_back(each.key.decode(as_a_form), each.value.decode(as_a_form));
  return found;
}

std::string user_info(std::string_view text) {
  const auto parsed = urls::parse_uri(text);
  return parsed ? parsed->userinfo() : "";
}

}  // namespace interlink::http_client
