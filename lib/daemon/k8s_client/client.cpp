#include "daemon/k8s_client/client.hpp"

#include "daemon/k8s_client/response_parser.hpp"

namespace interlink::k8s_client {
namespace {

constexpr int max_tries = 5;
constexpr unsigned too_many_requests = 429;

fault fault_of(unsigned status) {
  switch (status) {
    case 400:
    case 413:
    case 422: return fault::malformed;
    case 401:
    case 403: return fault::forbidden;
    case 404: return fault::not_found;
    case 409:
    case 410: return fault::conflict;
    default: return fault::unavailable;
  }
}

}  // namespace

error failure_of(unsigned status, std::string_view body) {
  const auto message = parse_json(body).and_then([](const json::value& document) {
    return try_parse([&] {
      const field top(document, "");
      if (top["kind"].text() != "Status") top.refuse("is no Status");
      return top["message"].text();
    });
  });
  // A proxy's 404 says nothing about any object.
  if (!message)
    return {cat("the API server's address answered ", status, ": ", one_line(body, 200)), fault::unavailable};
  return {one_line(*message), fault_of(status)};
}

std::string path_of(std::string_view namespace_name, std::string_view resource, std::string_view name) {
  return cat("/api/v1/namespaces/", http_client::escape(namespace_name), "/", resource, name.empty() ? "" : "/",
             http_client::escape(name));
}

task<result<json::value>> client::call(std::string method, std::string path, std::string body) {
  const auto permit = co_await connections_.acquire();
  const api_request request{std::move(method), std::move(path), std::move(body)};
  for (int tries = 1;; ++tries) {
    const auto response = co_await transport_->send(request);
    if (!response) co_return std::unexpected(response.error());
    if (response->status == too_many_requests && tries < max_tries) {
      co_await io::sleep_for(response->retry_after);
      continue;
    }
    if (response->status / 100 != 2) co_return std::unexpected(failure_of(response->status, response->body));
    auto document = parse_response(response->body);
    if (!document || !document->is_object()) co_return fail("the API server's answer is no object", fault::unavailable);
    co_return document;
  }
}

}  // namespace interlink::k8s_client
