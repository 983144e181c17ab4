#pragma once

#include <optional>

#include "common/util/text.hpp"

/// The one HTTP client, for probes, registries, the link, the API server and the commands.
/// It is part of the runner, which every job carries.
namespace interlink::http_client {

/// What a client needs of a URL to make a request.
struct url {
  bool secure = false;
  std::string host;  // an IPv6 address has no brackets
  std::uint16_t port = 0;
  std::string target;  // the path and the query
  bool operator==(const url&) const = default;
};

/// HOST:PORT, with brackets around an IPv6 address.
std::string authority(const url& where);
/// Nothing if it is not an HTTP or HTTPS URL.
std::optional<url> parse_url(std::string_view text);
/// Where a Location header leads from `base`; nothing if that is not an HTTP or HTTPS URL.
std::optional<url> follow(const url& base, std::string_view location);
/// Percent-encodes what a URL may not hold at all, such as spaces, and leaves its structure alone.
std::string escape_illegal(std::string_view text);
/// Percent-encodes text, so that it is one value of a query or one segment of a path.
std::string escape(std::string_view text);
/// The names and values of a query, decoded and in order; nothing if it is malformed.
std::optional<std::vector<std::pair<std::string, std::string>>> parse_query(std::string_view query);
/// USER:PASSWORD of a URL, decoded; empty if it has none.
std::string user_info(std::string_view text);

}  // namespace interlink::http_client
