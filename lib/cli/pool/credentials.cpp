#include "cli/pool/credentials.hpp"

#include "daemon/tls/certificates.hpp"

namespace interlink::pool {
namespace {

using tls::hmac_sha256;

/// HTCondor unmasks a key file with a fixed pattern, and signs with the first block of HKDF over the result.
std::string token_key(std::string file) {
  constexpr std::string_view mask = "\xde\xad\xbe\xef";
  for (std::size_t at = 0; at < file.size(); ++at) file[at] = static_cast<char>(file[at] ^ mask[at % mask.size()]);
  return hmac_sha256(hmac_sha256("htcondor", file), "master jwt\x01");
}

std::string token_part(std::string_view bytes) {
  return replace_all(replace_all(replace_all(to_base64(bytes), "+", "-"), "/", "_"), "=", "");
}

}  // namespace

result<string_map> make_credentials(std::string_view pool_name, const std::string& signing_key, timestamp now) {
  const auto key = token_key(signing_key);
  if (key.empty()) return fail("OpenSSL cannot compute HMAC-SHA256, which the pool's tokens need");
  const auto token = [&](std::string_view user, std::string_view scope) {
    const json::object header{{"alg", "HS256"}, {"kid", signing_key_name}};
    json::object claims{{"iss", pool_name}, {"sub", cat(user, "@", pool_name)}, {"iat", now / one_second}};
    if (!scope.empty()) claims["scope"] = scope;
    const auto body = cat(token_part(to_text(header)), ".", token_part(to_text(claims)));
    return cat(body, ".", token_part(hmac_sha256(key, body)), "\n");
  };
  return string_map{
      {"signing-key", signing_key},
      {"daemon-token", token("condor", "")},
      {"execute-token", token("execute", "condor:/READ condor:/ADVERTISE_MASTER condor:/ADVERTISE_STARTD")},
      {"token", token("interlink", "condor:/READ condor:/WRITE")}};
}

std::string without_credentials(std::string message, const string_map& credentials) {
  constexpr std::size_t chunk = 12;
  std::string known;
  for (const auto& [name, bytes] : credentials) known += cat(bytes, "\n", to_base64(bytes), "\n");
  const auto original = message;
  for (std::size_t at = 0; at + chunk <= original.size(); ++at) {
    if (known.contains(std::string_view(original).substr(at, chunk))) message.replace(at, chunk, chunk, '*');
  }
  return message;
}

}  // namespace interlink::pool
