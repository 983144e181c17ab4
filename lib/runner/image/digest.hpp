#pragma once

#include <memory>
#include <string>
#include <string_view>

struct mbedtls_sha256_context;

namespace interlink::image {

/// SHA-256 of bytes that arrive in chunks.
class hasher {
 public:
  hasher();
  hasher(const hasher&) = delete;
  hasher& operator=(const hasher&) = delete;
  ~hasher();

  void add(std::string_view bytes);
  /// In hexadecimal digits.
  std::string finish();

 private:
  std::unique_ptr<mbedtls_sha256_context> state_;
};

/// In hexadecimal digits.
std::string sha256(std::string_view bytes);

}  // namespace interlink::image
