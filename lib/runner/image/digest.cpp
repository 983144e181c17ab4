#include "runner/image/digest.hpp"

#include <mbedtls/sha256.h>

#include <array>

#include "common/util/text.hpp"

namespace interlink::image {

hasher::hasher() : state_(std::make_unique<mbedtls_sha256_context>()) {
  mbedtls_sha256_init(state_.get());
  mbedtls_sha256_starts(state_.get(), 0);
}

hasher::~hasher() { mbedtls_sha256_free(state_.get()); }

void hasher::add(std::string_view bytes) {
  mbedtls_sha256_update(state_.get(), reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

std::string hasher::finish() {
  std::array<unsigned char, 32> sum{};
  mbedtls_sha256_finish(state_.get(), sum.data());
  std::string digits;
  for (const auto byte : sum) digits += to_hex(0x100U | byte).substr(1);
  return digits;
}

std::string sha256(std::string_view bytes) {
  hasher sum;
  sum.add(bytes);
  return sum.finish();
}

}  // namespace interlink::image
