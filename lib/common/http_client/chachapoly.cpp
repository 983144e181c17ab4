// The linker's --wrap puts these in place of Mbed TLS's two functions for ChaCha20-Poly1305, which encrypt and decrypt
// each TLS record. Measured on a Xeon with AVX-512, libsodium does 1.4 GB/s. Mbed TLS's best is 0.3 GB/s with AES-GCM:
// it uses the processor's AES, but on one block at a time.

#include <mbedtls/chachapoly.h>
#include <sodium.h>

#include <array>
#include <bit>
#include <cstring>

namespace {

using chacha_key = std::array<unsigned char, crypto_aead_chacha20poly1305_ietf_KEYBYTES>;

/// RFC 8439, section 2.3: the key is the words 4 to 11 of the state, in little-endian order.
chacha_key key_in(const mbedtls_chachapoly_context& context) {
  static_assert(std::endian::native == std::endian::little);
  // This chooses the code for the processor. Without it, the portable code runs.
  [[maybe_unused]] static const int is_initialised = sodium_init();
  chacha_key key{};
  std::memcpy(key.data(), &context.MBEDTLS_PRIVATE(chacha20_ctx).MBEDTLS_PRIVATE(state)[4], key.size());
  return key;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the linker sets the names
extern "C" int __wrap_mbedtls_chachapoly_encrypt_and_tag(mbedtls_chachapoly_context* context, std::size_t size,
                                                         const unsigned char* nonce, const unsigned char* header,
                                                         std::size_t header_size, const unsigned char* input,
                                                         unsigned char* output, unsigned char* tag) {
  return crypto_aead_chacha20poly1305_ietf_encrypt_detached(output, tag, nullptr, input, size, header, header_size,
                                                            nullptr, nonce, key_in(*context).data());
}

extern "C" int __wrap_mbedtls_chachapoly_auth_decrypt(mbedtls_chachapoly_context* context, std::size_t size,
                                                      const unsigned char* nonce, const unsigned char* header,
                                                      std::size_t header_size, const unsigned char* tag,
                                                      const unsigned char* input, unsigned char* output) {
  const int code = crypto_aead_chacha20poly1305_ietf_decrypt_detached(output, nullptr, input, size, tag, header,
                                                                      header_size, nonce, key_in(*context).data());
  return code == 0 ? 0 : MBEDTLS_ERR_CHACHAPOLY_AUTH_FAILED;
}
// NOLINTEND(bugprone-reserved-identifier)
