#include "daemon/tls/certificates.hpp"

#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <array>

#include "common/util/ip_range.hpp"
#include "daemon/tls/openssl.hpp"

namespace interlink::tls {
namespace {

using owned_extension = std::unique_ptr<X509_EXTENSION, freed_by<X509_EXTENSION_free>>;

constexpr long one_day = 86'400;
constexpr std::size_t max_common_name = 64;

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

owned_key make_key() { return owned_key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256")); }

std::string written_by(const auto& write) {
  const owned_buffer target(BIO_new(BIO_s_mem()));
  write(target.get());
  char* text = nullptr;
  const auto size = BIO_get_mem_data(target.get(), &text);
  return {text, static_cast<std::size_t>(size)};
}

std::string to_pem(EVP_PKEY* key) {
  return written_by([key](BIO* to) { PEM_write_bio_PrivateKey(to, key, nullptr, nullptr, 0, nullptr, nullptr); });
}

void add_name_entry(X509_NAME* name, int kind, std::string_view text) {
  X509_NAME_add_entry_by_NID(name, kind, V_ASN1_UTF8STRING, bytes_of(text), static_cast<int>(text.size()), -1, 0);
}

owned_extension alternative_name(const std::string& host) {
  const auto value = cat(ip_range::parse(host) ? "IP:" : "DNS:", host);
  return owned_extension(X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, value.c_str()));
}

timestamp to_timestamp(const ASN1_TIME* time) {
  std::tm parts{};
  ASN1_TIME_to_tm(time, &parts);
  return std::min<timestamp>(timegm(&parts), INT64_MAX / one_second) * one_second;
}

std::string digest(const EVP_MD* kind, std::string_view bytes) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  unsigned size = 0;
  EVP_Digest(bytes.data(), bytes.size(), sum.data(), &size, kind, nullptr);
  return {sum.begin(), sum.begin() + size};
}

}  // namespace

result<identity> make_self_signed(const std::string& host) {
  const auto key = make_key();
  const owned_certificate made(X509_new());
  const auto names = alternative_name(host);
  if (!key || !made || !names) return library_failure("cannot make a certificate");

  std::uint64_t serial = 0;
  RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof serial);
  X509_set_version(made.get(), X509_VERSION_3);
  ASN1_INTEGER_set_uint64(X509_get_serialNumber(made.get()), serial >> 1);
  X509_gmtime_adj(X509_getm_notBefore(made.get()), -one_day);
  X509_gmtime_adj(X509_getm_notAfter(made.get()), 30 * 365 * one_day);
  add_name_entry(X509_get_subject_name(made.get()), NID_commonName, host.substr(0, max_common_name));
  X509_set_issuer_name(made.get(), X509_get_subject_name(made.get()));
  X509_set_pubkey(made.get(), key.get());
  X509_add_ext(made.get(), names.get(), -1);
  if (X509_sign(made.get(), key.get(), EVP_sha256()) == 0) return library_failure("cannot sign a certificate");
  return identity{written_by([&](BIO* to) { PEM_write_bio_X509(to, made.get()); }), to_pem(key.get())};
}

result<signing_request> make_signing_request(const subject& owner, const std::string& address) {
  const auto key = make_key();
  const owned_request made(X509_REQ_new());
  const auto names = address.empty() ? nullptr : alternative_name(address);
  if (!key || !made || (!names && !address.empty())) return library_failure("cannot make a signing request");

  auto* const name = X509_REQ_get_subject_name(made.get());
  for (const auto& each : owner.organisations) add_name_entry(name, NID_organizationName, each);
  add_name_entry(name, NID_commonName, owner.name);
  X509_REQ_set_pubkey(made.get(), key.get());
  if (names) {
    auto* const extensions = sk_X509_EXTENSION_new_null();
    sk_X509_EXTENSION_push(extensions, names.get());
    X509_REQ_add_extensions(made.get(), extensions);
    sk_X509_EXTENSION_free(extensions);
  }
  if (X509_REQ_sign(made.get(), key.get(), EVP_sha256()) == 0) return library_failure("cannot sign a request");
  return signing_request{written_by([&](BIO* to) { PEM_write_bio_X509_REQ(to, made.get()); }), to_pem(key.get())};
}

bool requests_only(std::string_view request, const subject& owner) {
  // The API server reads the first block, where OpenSSL would skip those of other kinds.
  if (!request.starts_with("-----BEGIN CERTIFICATE REQUEST-----\n") || request.rfind("-----BEGIN") != 0) return false;
  const auto read = read_request(request);
  auto* const key = read ? X509_REQ_get0_pubkey(read.get()) : nullptr;
  const bool is_signed = key != nullptr && X509_REQ_verify(read.get(), key) == 1;
  ERR_clear_error();
  if (!is_signed || X509_REQ_get_attr_count(read.get()) > 0) return false;
  const auto* const name = X509_REQ_get_subject_name(read.get());
  return subject_of(name) == owner && std::cmp_equal(X509_NAME_entry_count(name), owner.organisations.size() + 1);
}

std::optional<certificate_facts> describe(std::string_view certificate) {
  const auto chain = read_certificates(certificate);
  if (chain.empty()) return std::nullopt;
  const auto* const first = chain.front().get();
  return certificate_facts{subject_of(X509_get_subject_name(first)).value_or(subject{}),
                           to_timestamp(X509_get0_notBefore(first)), to_timestamp(X509_get0_notAfter(first))};
}

timestamp renewal_time(std::string_view certificate, const std::string& address) {
  const auto chain = read_certificates(certificate);
  if (chain.empty() || X509_check_ip_asc(chain.front().get(), address.c_str(), 0) != 1) return 0;
  const auto begin = to_timestamp(X509_get0_notBefore(chain.front().get()));
  const auto end = to_timestamp(X509_get0_notAfter(chain.front().get()));
  return end - ((end - begin) / 5);
}

std::string sha1(std::string_view bytes) { return digest(EVP_sha1(), bytes); }

std::string sha256(std::string_view bytes) { return digest(EVP_sha256(), bytes); }

std::string hmac_sha256(std::string_view key, std::string_view message) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  unsigned size = 0;
  if (key.empty()) return {};
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), bytes_of(message), message.size(), sum.data(), &size);
  return {sum.begin(), sum.begin() + size};
}

bool is_same_secret(std::string_view left, std::string_view right) {
  return !left.empty() && left.size() == right.size() && CRYPTO_memcmp(left.data(), right.data(), left.size()) == 0;
}

}  // namespace interlink::tls
