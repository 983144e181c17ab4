#pragma once

#include <string>

#include "common/util/result.hpp"

namespace interlink::http_client {

/// A certificate and its private key, as PEM text.
struct identity {
  std::string certificate;
  std::string key;
};

/// A new P-256 key with a self-signed certificate, for a peer that will pin it.
result<identity> make_identity();

/// A source of randomness in the form that Mbed TLS takes.
int fill_randomly(void* context, unsigned char* bytes, std::size_t count);

}  // namespace interlink::http_client
