#include "daemon/tls/openssl.hpp"

namespace interlink::tls {
namespace {

strings name_entries(const X509_NAME* name, int kind) {
  strings found;
  for (int at = -1; (at = X509_NAME_get_index_by_NID(name, kind, at)) >= 0;) {
    unsigned char* text = nullptr;
    const int size = ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(name, at)));
    if (size > 0) found.emplace_back(text, text + size);
    OPENSSL_free(text);
  }
  return found;
}

owned_buffer reader_of(std::string_view text) {
  return owned_buffer(BIO_new_mem_buf(text.empty() ? "" : text.data(), static_cast<int>(text.size())));
}

/// Keeps the library from asking the terminal.
int no_pass_phrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*context*/) { return -1; }

}  // namespace

std::vector<owned_certificate> read_certificates(std::string_view pem) {
  const auto source = reader_of(pem);
  std::vector<owned_certificate> found;
  while (auto* next = PEM_read_bio_X509(source.get(), nullptr, no_pass_phrase, nullptr)) found.emplace_back(next);
  ERR_clear_error();
  return found;
}

owned_request read_request(std::string_view pem) {
  return owned_request(PEM_read_bio_X509_REQ(reader_of(pem).get(), nullptr, no_pass_phrase, nullptr));
}

owned_key read_key(std::string_view pem) {
  return owned_key(PEM_read_bio_PrivateKey(reader_of(pem).get(), nullptr, no_pass_phrase, nullptr));
}

std::unexpected<error> library_failure(std::string_view what) {
  const char* const reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return fail(reason != nullptr ? cat(what, ": ", reason) : std::string(what), fault::unavailable);
}

std::optional<subject> subject_of(const X509_NAME* name) {
  const auto names = name_entries(name, NID_commonName);
  if (names.empty()) return std::nullopt;
  return subject{names.back(), name_entries(name, NID_organizationName)};
}

}  // namespace interlink::tls
