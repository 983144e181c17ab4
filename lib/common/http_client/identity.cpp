#include "common/http_client/identity.hpp"

#include <mbedtls/pk.h>
#include <mbedtls/x509_crt.h>
#include <psa/crypto.h>
#include <sys/random.h>

#include <array>
#include <utility>

#include "common/io/loop.hpp"

namespace interlink::http_client {
namespace {

using pem_buffer = std::array<unsigned char, 2048>;

std::string text_in(const pem_buffer& buffer) { return reinterpret_cast<const char*>(buffer.data()); }

bool make_key(mbedtls_pk_context& key) {
  return mbedtls_pk_setup(&key, mbedtls_pk_info_from_type(MBEDTLS_PK_ECKEY)) == 0 &&
         mbedtls_ecp_gen_key(MBEDTLS_ECP_DP_SECP256R1, mbedtls_pk_ec(key), fill_randomly, nullptr) == 0;
}

bool write_certificate(mbedtls_pk_context& key, pem_buffer& pem) {
  constexpr const char* name = "CN=interlink-pod-runner";
  std::array<unsigned char, 1> serial{1};
  mbedtls_x509write_cert draft;
  mbedtls_x509write_crt_init(&draft);
  const io::on_exit release([&draft] { mbedtls_x509write_crt_free(&draft); });
  mbedtls_x509write_crt_set_subject_key(&draft, &key);
  mbedtls_x509write_crt_set_issuer_key(&draft, &key);
  mbedtls_x509write_crt_set_md_alg(&draft, MBEDTLS_MD_SHA256);
  return mbedtls_x509write_crt_set_subject_name(&draft, name) == 0 &&
         mbedtls_x509write_crt_set_issuer_name(&draft, name) == 0 &&
         mbedtls_x509write_crt_set_serial_raw(&draft, serial.data(), serial.size()) == 0 &&
         mbedtls_x509write_crt_set_validity(&draft, "20000101000000", "99991231235959") == 0 &&
         mbedtls_x509write_crt_pem(&draft, pem.data(), pem.size(), fill_randomly, nullptr) == 0;
}

}  // namespace

int fill_randomly(void* /*context*/, unsigned char* bytes, std::size_t count) {
  return std::cmp_equal(getrandom(bytes, count, 0), count) ? 0 : -1;
}

result<identity> make_identity() {
  psa_crypto_init();
  mbedtls_pk_context key;
  mbedtls_pk_init(&key);
  const io::on_exit release([&key] { mbedtls_pk_free(&key); });
  pem_buffer certificate{};
  pem_buffer key_text{};
  const bool is_made = make_key(key) && write_certificate(key, certificate) &&
                       mbedtls_pk_write_key_pem(&key, key_text.data(), key_text.size()) == 0;
  if (!is_made) return fail("a certificate could not be made");
  return identity{text_in(certificate), text_in(key_text)};
}

}  // namespace interlink::http_client
