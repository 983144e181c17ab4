#include "daemon/htcondor/tools/credential.hpp"

#include <openssl/pem.h>

#include <algorithm>
#include <memory>

#include "common/io/files.hpp"

namespace interlink::condor {
namespace {

/// When a credential ends, in seconds since 1970. What cannot be read is left for HTCondor to judge.
using expiry = std::int64_t;
constexpr expiry no_expiry = INT64_MAX;

expiry certificate_expiry(const std::string& pem) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> source(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())),
                                                         BIO_free);
  const std::unique_ptr<X509, decltype(&X509_free)> certificate(
      PEM_read_bio_X509(source.get(), nullptr, nullptr, nullptr), X509_free);
  std::tm end{};
  if (!certificate || ASN1_TIME_to_tm(X509_get0_notAfter(certificate.get()), &end) != 1) return no_expiry;
  return timegm(&end);
}

expiry token_expiry(const std::string& lines) {
  std::optional<expiry> latest;
  for (const auto& line : split(lines, "\r\n")) {
    const auto parts = split(line, ".");
    if (line.starts_with('#') || parts.size() != 3) continue;
    const auto claims = parse_json(from_base64(parts[1]).value_or(""));
    const auto end =
        try_parse([&] { return claims ? field(*claims, "")["exp"].number(no_expiry, 0, no_expiry) : no_expiry; });
    latest = std::max(latest.value_or(0), end.value_or(no_expiry));
  }
  return latest.value_or(no_expiry);
}

}  // namespace

std::optional<std::string> check_credential(const config::htcondor_settings& settings, timestamp now) {
  for (const auto* path :
       {&settings.proxy_file, &settings.certificate_file, &settings.token_file, &settings.bearer_token_file}) {
    if (path->empty()) continue;
    const auto content = io::read_file(*path);
    if (!content) return "the credential is missing: " + content.error().message;
    if (trim(*content).empty()) return cat("the credential is missing: ", *path, " is empty");
    const auto end = content->contains("-----BEGIN") ? certificate_expiry(*content) : token_expiry(*content);
    if (end <= now / one_second) return cat("the credential in ", *path, " expired at ", format_time(end * one_second));
  }
  return std::nullopt;
}

}  // namespace interlink::condor
