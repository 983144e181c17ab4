#include "daemon/links/credentials.hpp"

#include "common/http_client/tls_connection.hpp"
#include "common/http_client/url.hpp"
#include "common/io/system.hpp"
#include "common/util/stored.hpp"

namespace interlink::links {
namespace {

std::string credentials_path(const std::string& data_directory) { return data_directory + "/link.json"; }

}  // namespace

result<credentials> read_credentials(const std::string& data_directory) {
  const auto path = credentials_path(data_directory);
  const auto text = io::read_file(path);
  if (!text) return std::unexpected(text.error());
  auto read = stored::decode_versioned<credentials>(*text, credentials{}.version);
  if (read && read->secret.size() < 64) read = fail("it has no secret");
  if (!read) {
    return fail(cat(path, " cannot be used: ", read.error().message,
                    "; restore it, or remove it and have running pods go without a link"));
  }
  return read;
}

result<credentials> read_or_make_credentials(const std::string& data_directory) {
  auto loaded = read_credentials(data_directory);
  if (loaded || loaded.error().kind != fault::not_found) return loaded;
  return tls::make_self_signed("interlink-htcondor").and_then([&](const tls::identity& made) {
    credentials fresh{.certificate = made.certificate, .key = made.key, .secret = io::random_hex(64)};
    const auto written = io::replace_file(credentials_path(data_directory), stored::encode(fresh));
    return written.transform([&] { return std::move(fresh); });
  });
}

std::string secret_of(const credentials& own, const jobs::pod_spec& pod) {
  return to_base64(tls::hmac_sha256(own.secret, cat(pod.uid, "/", pod.created)));
}

result<plan::link_target> describe_target(const config::link_settings& link, const credentials& own,
                                          const std::string& own_address) {
  plan::link_target target{.url = link.url, .certificate = own.certificate, .proxy = link.proxy};
  if (link.url.empty()) {
    const bool is_any = link.address == "0.0.0.0" || link.address == "::";
    const http_client::url where{.host = is_any ? own_address : link.address,
                                 .port = static_cast<std::uint16_t>(link.port)};
    target.url = "https://" + http_client::authority(where);
    // With no Ingress in between, runners trust only the daemon's own certificate.
    target.authorities = own.certificate;
  }
  if (link.ca_file.empty()) return target;
  auto authorities = io::read_file(link.ca_file);
  if (!authorities) return fail("Link.CAFile: " + authorities.error().message);
  if (!authorities->contains("-----BEGIN CERTIFICATE-----"))
    return fail(cat("Link.CAFile: ", link.ca_file, " has no certificate in PEM form"));
  target.authorities = valid_utf8(authorities->substr(authorities->find("-----BEGIN CERTIFICATE-----")));
  return target;
}

}  // namespace interlink::links
