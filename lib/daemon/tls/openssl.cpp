#include "daemon/tls/openssl.hpp"

namespace interlink::tls {
namespace {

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

owned_key read_key(std::string_view pem) {
  return owned_key(PEM_read_bio_PrivateKey(reader_of(pem).get(), nullptr, no_pass_phrase, nullptr));
}

std::unexpected<error> library_failure(std::string_view what) {
  const char* const reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return fail(reason != nullptr ? cat(what, ": ", reason) : std::string(what), fault::unavailable);
}

}  // namespace interlink::tls
