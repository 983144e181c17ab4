#pragma once

#include "os/loop.hpp"
#include "probe/gate.hpp"

namespace interlink::probe {

struct url {
  bool secure = false;
  std::string host;
  std::uint16_t port = 0;
  std::string target;
  bool operator==(const url&) const = default;
};

/// HOST:PORT, with brackets around an IPv6 address.
std::string authority(const url& where);
/// Where a Location header leads from `base`; nothing if it is not an HTTP URL.
std::optional<url> follow(const url& base, std::string_view location);
std::string request_text(const url& where, const std::vector<kube::header>& headers, std::string_view agent);
outcome connect_failure(const url& where, const error& cause);

struct http_answer {
  unsigned status = 0;  // 0: there was none, and `problem` says why
  outcome problem;
  std::string location;
  bool plain_text_peer = false;  // HTTPS was answered in plain HTTP
};

/// A GET as the kubelet makes it: certificates are not verified, and redirects are followed on the same host.
task<http_answer> http_get(url where, std::vector<kube::header> headers, std::string agent, instant deadline);

}  // namespace interlink::probe
