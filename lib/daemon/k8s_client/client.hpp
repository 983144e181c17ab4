#pragma once

#include "common/util/json.hpp"
#include "daemon/k8s_client/endpoint.hpp"

namespace interlink::k8s_client {

/// The server's own words for a status that is no success, as the failure that `client` describes.
error failure_of(unsigned status, std::string_view body);
/// /api/v1/namespaces/SPACE/RESOURCE, and /NAME if there is one.
std::string path_of(std::string_view namespace_name, std::string_view resource, std::string_view name = {});
/// How long a Retry-After header asks for, within bounds.
duration retry_after(std::string_view header);

/// Calls the API server on a few connections of its own, so that one kind of work cannot starve another.
///
/// `fault::not_found` is the server's word that there is no such object, `conflict` another writer's change or an
/// expired version, `forbidden` a lack of rights and `malformed` an invalid object. `unavailable` means that it could
/// not tell.
class client {
 public:
  client(endpoint& server, int connections) : server_(&server), turns_(connections) {}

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
  struct idle_connection {
    std::shared_ptr<io::connection> peer;
    std::uint32_t generation = 0;
  };
  struct answer {
    unsigned status = 0;
    std::string body;
    duration pause{};
  };

  task<result<json::value>> call(std::string method, std::string path, std::string body);
  task<result<answer>> exchange(http_client::request asked);
  std::shared_ptr<io::connection> take_idle();

  endpoint* server_;
  io::semaphore turns_;
  std::vector<idle_connection> idle_;
};

}  // namespace interlink::k8s_client
