#pragma once

#include "common/http_client/client.hpp"
#include "common/k8s/image_name.hpp"

namespace interlink::image {

/// Why one try of a request has failed.
struct fetch_error {
  error cause;
  bool is_transient = false;  // the same request may succeed later
  unsigned status = 0;        // 0 if it is not a server's response
  duration retry_after{};
};

template <class T>
using fetched = std::expected<T, fetch_error>;

inline std::unexpected<fetch_error> lasting_failure(std::string message) {
  return std::unexpected(fetch_error{.cause = {std::move(message)}});
}

inline std::unexpected<fetch_error> connection_failure(error cause) {
  return std::unexpected(fetch_error{.cause = std::move(cause), .is_transient = true});
}

/// One repository of a registry that speaks the OCI distribution protocol. A failure carries the registry's own
/// message.
///
/// The login goes to that registry and to the token service that it names, and never along a redirect to another host.
class registry {
 public:
  /// `login` is USER:PASSWORD in base64, or empty.
  registry(k8s::image_name name, std::string login);

  /// The digest that the image's name stands for now.
  task<result<std::string>> resolve();
  /// These two check what arrives against the digest.
  task<result<std::string>> manifest(std::string digest);
  task<result<std::string>> small_blob(std::string digest);
  /// One try, for `blob_reader`. It asks for the bytes from `offset` on.
  task<fetched<http_client::response>> blob(std::string_view digest, std::uint64_t offset);

  /// A request for a path below the repository.
  struct call {
    std::string path;
    bool head = false;
    std::uint64_t offset = 0;
  };

 private:
  /// The body of a GET, with a few quick retries.
  task<result<std::string>> document(std::string path);
  task<result<std::string>> checked_document(std::string path, std::string digest);
  /// A 200, or a 206 for an offset, after logging in and following redirects.
  task<fetched<http_client::response>> get(call wanted);
  task<result<http_client::response>> send_to_registry(call wanted);
  /// The Authorization header that answers a 401; empty if there is none to give.
  task<fetched<std::string>> answer(std::string challenges, std::string login, bool was_redirected);
  [[nodiscard]] bool is_the_registry(const http_client::url& where) const;

  k8s::image_name name_;
  std::string login_;
  http_client::url base_;
  bool knows_scheme_ = false;  // the registry has answered at `base_`
  std::string authorization_;  // the header's value, once the registry has asked for a login
};

}  // namespace interlink::image
