#pragma once

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>
#include <vector>

#include "daemon/tls/certificates.hpp"

/// Owners of OpenSSL's objects, for this module's own files.
namespace interlink::tls {

/// A unique_ptr's deleter that calls one of OpenSSL's free functions.
template <auto Free>
struct freed_by {
  void operator()(auto* object) const { Free(object); }
};

using owned_buffer = std::unique_ptr<BIO, freed_by<BIO_free>>;
using owned_certificate = std::unique_ptr<X509, freed_by<X509_free>>;
using owned_request = std::unique_ptr<X509_REQ, freed_by<X509_REQ_free>>;
using owned_key = std::unique_ptr<EVP_PKEY, freed_by<EVP_PKEY_free>>;

/// All that the PEM text holds, in its order.
std::vector<owned_certificate> read_certificates(std::string_view pem);
/// Null if there is none.
owned_request read_request(std::string_view pem);
/// Null if there is none, or it has a pass phrase.
owned_key read_key(std::string_view pem);
/// Nothing if it has no common name.
std::optional<subject> subject_of(const X509_NAME* name);
/// `what`, and the library's own reason if it has one.
std::unexpected<error> library_failure(std::string_view what);

}  // namespace interlink::tls
