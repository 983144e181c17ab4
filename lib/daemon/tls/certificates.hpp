#pragma once

#include "common/util/result.hpp"
#include "common/util/text.hpp"
#include "common/util/time.hpp"

/// Keys, certificates and digests for the daemon. All of the former are PEM text.
namespace interlink::tls {

/// A certificate and its private key.
struct identity {
  std::string certificate;  // with its chain behind it
  std::string key;
  bool operator==(const identity&) const = default;
};

/// A certificate's common name and organisations, which Kubernetes reads as a user and its groups.
struct subject {
  std::string name;
  strings organisations;
  bool operator==(const subject&) const = default;
};

/// A new key with a certificate for `host`, a name or an IP address, that lasts for decades and can sign no other.
result<identity> make_self_signed(const std::string& host);

/// A certificate signing request and its private key, both as PEM text.
struct signing_request {
  std::string request;
  std::string key;
};

/// A new key, and the request to certify it for `owner` at the IP address. A client has no address.
result<signing_request> make_signing_request(const subject& owner, const std::string& address);
/// Whether the request's subject is `owner` and no more, its key has signed it, and it asks for no extension.
bool requests_only(std::string_view request, const subject& owner);

/// Whose a certificate is, and when it holds.
struct certificate_facts {
  subject owner;
  timestamp begin = 0;
  timestamp end = 0;
};

/// Of the first in a chain; nothing if there is none.
std::optional<certificate_facts> describe(std::string_view certificate);
/// When four fifths of the certificate's life have passed; 0 if it is none, or is not for the IP address.
timestamp renewal_time(std::string_view certificate, const std::string& address);

/// These three give raw bytes.
std::string sha1(std::string_view bytes);
std::string sha256(std::string_view bytes);
std::string hmac_sha256(std::string_view key, std::string_view message);
/// Takes no less time when the first bytes differ.
bool is_same_secret(std::string_view left, std::string_view right);

}  // namespace interlink::tls
