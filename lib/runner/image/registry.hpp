#pragma once

#include "common/http_client/client.hpp"
#include "common/k8s/image_name.hpp"

namespace interlink::image {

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
  /// The caller must check the body against the digest.
  task<result<http_client::response>> blob(std::string_view digest);

 private:
  /// A 200 for a path below the repository, after logging in and following redirects.
  task<result<http_client::response>> get(std::string path, bool head);
  task<result<http_client::response>> send_to_registry(std::string path, bool head);
  task<result<>> log_in(std::string challenge_header);
  task<result<std::string>> checked_document(std::string path, std::string digest);

  k8s::image_name name_;
  std::string login_;
  http_client::url base_;
  std::string authorization_;  // the header's value, once the registry has asked for a login
};

}  // namespace interlink::image
