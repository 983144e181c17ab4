#pragma once

#include "common/util/json.hpp"
#include "daemon/k8s_client/endpoint.hpp"

namespace interlink::k8s_client {

/// The failure that `client` describes, with the server's own message, for a status that is no success.
error failure_of(unsigned status, std::string_view body);
/// /api/v1/namespaces/NAMESPACE/RESOURCE, and /NAME if there is one.
std::string path_of(std::string_view namespace_name, std::string_view resource, std::string_view name = {});

/// Calls the API server on a few connections of its own, so that one kind of work cannot starve another.
///
/// `fault::not_found` means that the server has no such object, `conflict` another writer's change or an
/// expired version, `forbidden` a missing RBAC rule and `malformed` an invalid object. `unavailable` means that it
/// could not tell.
class client {
 public:
  client(endpoint& server, int connections) : transport_(server.make_transport()), connections_(connections) {}

  task<result<json::value>> get(std::string path) { return call("GET", std::move(path), {}); }
  task<result<json::value>> create(std::string path, const json::object& object) {
    return call("POST", std::move(path), to_text(object));
  }
  task<result<json::value>> replace(std::string path, const json::object& object) {
    return call("PUT", std::move(path), to_text(object));
  }
  /// A strategic merge patch.
  task<result<json::value>> patch(std::string path, const json::object& changes) {
    return call("PATCH", std::move(path), to_text(changes));
  }
  task<result<json::value>> remove(std::string path, const json::object& options) {
    return call("DELETE", std::move(path), to_text(options));
  }

 private:
  task<result<json::value>> call(std::string method, std::string path, std::string body);

  std::unique_ptr<transport> transport_;
  io::semaphore connections_;
};

}  // namespace interlink::k8s_client
