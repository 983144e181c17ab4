#include "daemon/htcondor/tools/credential.hpp"

#include <openssl/pem.h>

#include <algorithm>
#include <memory>

#include "common/io/files.hpp"

namespace interlink::condor {
namespace {

std::optional<std::int64_t> certificate_expiry(const std::string& pem) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> source(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())),
                                                         BIO_free);
  const std::unique_ptr<X509, decltype(&X509_free)> certificate(
      PEM_read_bio_X509(source.get(), nullptr, nullptr, nullptr), X509_free);
  std::tm end{};
  if (!certificate || ASN1_TIME_to_tm(X509_get0_notAfter(certificate.get()), &end) != 1) return std::nullopt;
  return timegm(&end);
}

/// Null unless `line` is a JSON Web Token.
json::value claims_of(std::string_view line) {
  const auto parts = split(line, ".");
  if (line.starts_with('#') || parts.size() != 3) return nullptr;
  auto claims = parse_json(from_base64(parts[1]).value_or(""));
  if (!claims || !claims->is_object()) return nullptr;
  return std::move(*claims);
}

std::optional<std::int64_t> token_expiry(std::string_view content) {
  std::optional<std::int64_t> latest;
  for (const auto& token : tokens_in(content)) {
    const auto claims = claims_of(token);
    const auto end = try_parse([&] { return field(claims, "")["exp"].number(-1, 0, INT64_MAX); }).value_or(-1);
    if (end < 0) return std::nullopt;
    latest = std::max(latest.value_or(0), end);
  }
  return latest;
}

}  // namespace

strings tokens_in(std::string_view content) {
  if (content.starts_with("\xef\xbb\xbf")) content.remove_prefix(3);
  strings tokens;
  for (const auto& line : split(content, "\r\n")) {
    const auto word = trim(line);
    if (!claims_of(word).is_null()) tokens.emplace_back(word);
  }
  return tokens;
}

bool is_bound_to_a_pod(std::string_view token) {
  const auto claims = claims_of(token);
  return try_parse([&] { return static_cast<bool>(field(claims, "")["kubernetes.io"]["pod"]); }).value_or(false);
}

std::optional<std::int64_t> expiry_of(const std::string& content) {
  return content.contains("-----BEGIN") ? certificate_expiry(content) : token_expiry(content);
}

std::optional<std::string> check_credential(const config::htcondor_settings& settings, timestamp now) {
  for (const auto* path :
       {&settings.proxy_file, &settings.certificate_file, &settings.token_file, &settings.bearer_token_file}) {
    if (path->empty()) continue;
    const auto content = io::read_file(*path);
    if (!content && content.error().kind == fault::not_found)
      return "the credential is missing: " + content.error().message;
    if (!content) return "the credential is unreadable: " + content.error().message;
    if (trim(*content).empty()) return cat("the credential is missing: ", *path, " is empty");
    const bool is_for_tokens = path == &settings.token_file || path == &settings.bearer_token_file;
    if (is_for_tokens && tokens_in(*content).empty())
      return cat(*path, " holds no token, which is one line that starts with eyJ");
    const auto end = expiry_of(*content);
    if (end && *end <= now / one_second)
      return cat("the credential in ", *path, " expired at ", format_time(*end * one_second));
  }
  return std::nullopt;
}

}  // namespace interlink::condor
