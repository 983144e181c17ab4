#include "runner/image/registry.hpp"

#include "common/io/system.hpp"
#include "runner/image/digest.hpp"
#include "runner/image/manifest.hpp"

namespace interlink::image {
namespace {

constexpr std::size_t max_document = 4 << 20;
constexpr int max_redirects = 10;
constexpr duration blob_timeout = 2h;
constexpr duration document_timeout = 2min;

constexpr std::string_view manifest_types =
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// Like Docker and Apptainer, this speaks plain HTTP only on loopback.
http_client::url address_of(const std::string& registry) {
  const auto host = registry == "docker.io" ? "registry-1.docker.io" : registry;
  const auto secure = http_client::parse_url("https://" + host).value_or(http_client::url{});
  return http_client::is_loopback(secure.host) ? http_client::parse_url("http://" + host).value_or(secure) : secure;
}

task<result<http_client::response>> send(http_client::url where, bool head, std::string authorization,
                                         duration timeout) {
  http_client::request request{
      .where = std::move(where), .method = head ? "HEAD" : "GET", .deadline = steady_now() + timeout};
  request.proxy = http_client::proxy_for(request.where, io::variable);
  request.headers = {{"User-Agent", "interlink-htcondor"}, {"Accept", cat(manifest_types, ", */*")}};
  if (!authorization.empty()) request.headers.emplace_back("Authorization", std::move(authorization));
  return http_client::response::fetch(std::move(request));
}

duration timeout_for(std::string_view path) { return path.starts_with("blobs/") ? blob_timeout : document_timeout; }

task<error> error_in(http_client::response response, std::string server) {
  const auto body = co_await response.read_up_to(16 << 10);
  const auto message = registry_error_message(body.value_or(""));
  co_return error{cat(server, " answered ", response.status(), message.empty() ? "" : ": ", message), fault::rejected};
}

std::string token_in(std::string_view body) {
  const auto token = parse_json(body).and_then([](const json::value& document) {
    const field response(document, "");
    return try_parse([&] { return response["token"].text(response["access_token"].text()); });
  });
  return token.value_or("");
}

}  // namespace

registry::registry(k8s::image_name name, std::string login)
    : name_(std::move(name)), login_(std::move(login)), base_(address_of(name_.registry)) {}

task<result<http_client::response>> registry::send_to_registry(std::string path, bool head) {
  base_.target = cat("/v2/", name_.repository, "/", path);
  auto response = co_await send(base_, head, authorization_, timeout_for(path));
  const bool hung_up = !response && response.error().kind != fault::unavailable;
  const bool wants_tls = !base_.secure && (hung_up || (response && response->status() == 400));
  if (!wants_tls) co_return response;
  base_.secure = true;
  co_return co_await send(base_, head, authorization_, timeout_for(path));
}

task<result<>> registry::log_in(std::string challenge_header) {
  auto challenge = read_challenge(challenge_header);
  const auto basic = login_.empty() ? "" : "Basic " + login_;
  if (challenge.scheme != "bearer") {
    authorization_ = basic;
    co_return result<>();
  }
  auto service = http_client::parse_url(challenge.parameters["realm"]);
  if (!service) co_return fail(name_.registry + " names a token service that is no HTTP URL");
  if (!service->secure && !http_client::is_loopback(base_.host))
    co_return fail(name_.registry + " names a token service without TLS");
  service->target +=
      cat(service->target.contains('?') ? "&" : "?", "service=", http_client::escape(challenge.parameters["service"]),
          "&scope=", http_client::escape(cat("repository:", name_.repository, ":pull")));

  auto response = co_await send(*service, false, basic, document_timeout);
  if (!response) co_return std::unexpected(response.error());
  if (response->status() != 200)
    co_return std::unexpected(co_await error_in(std::move(*response), "the token service " + service->host));
  const auto body = co_await response->read_up_to(max_document);
  const auto token = token_in(body.value_or(""));
  if (token.empty() || has_control_characters(token)) co_return fail("the token service gave no token");
  authorization_ = "Bearer " + token;
  co_return result<>();
}

task<result<http_client::response>> registry::get(std::string path, bool head) {
  auto response = co_await send_to_registry(path, head);
  if (response && response->status() == 401) {
    const auto logged_in = co_await log_in(response->header("WWW-Authenticate"));
    if (!logged_in) co_return std::unexpected(logged_in.error());
    if (!authorization_.empty()) response = co_await send_to_registry(path, head);
  }
  auto where = base_;
  for (int redirects = 0; response && response->status() / 100 == 3 && redirects < max_redirects; ++redirects) {
    const auto next = http_client::follow(where, response->header("Location"));
    if (!next) co_return fail(name_.registry + " redirects to something that is no HTTP URL");
    if (base_.secure && !next->secure && !path.starts_with("blobs/"))
      co_return fail(name_.registry + " redirects to a URL without TLS");
    where = *next;
    const bool is_the_registry = where.secure == base_.secure && authority(where) == authority(base_);
    response = co_await send(where, head, is_the_registry ? authorization_ : "", timeout_for(path));
  }
  if (!response || response->status() == 200) co_return response;
  co_return std::unexpected(co_await error_in(std::move(*response), name_.registry));
}

task<result<std::string>> registry::resolve() {
  if (!name_.digest.empty()) co_return name_.digest;
  // A HEAD does not count against Docker Hub's limit of pulls. Only a GET gives an error's message.
  const auto path = "manifests/" + name_.tag;
  const auto head_response = co_await get(path, true);
  if (!head_response && head_response.error().kind != fault::rejected) co_return std::unexpected(head_response.error());
  if (head_response && k8s::is_digest(head_response->header("Docker-Content-Digest")))
    co_return head_response->header("Docker-Content-Digest");

  auto response = co_await get(path, false);
  if (!response) co_return std::unexpected(response.error());
  const auto body = co_await response->read_up_to(max_document);
  co_return body.transform([](const std::string& text) { return "sha256:" + sha256(text); });
}

task<result<std::string>> registry::checked_document(std::string path, std::string digest) {
  auto response = co_await get(path + digest, false);
  if (!response) co_return std::unexpected(response.error());
  auto body = co_await response->read_up_to(max_document);
  if (body && "sha256:" + sha256(*body) != digest) co_return fail(cat("what came for ", digest, " has another digest"));
  co_return body;
}

task<result<std::string>> registry::manifest(std::string digest) {
  return checked_document("manifests/", std::move(digest));
}

task<result<std::string>> registry::small_blob(std::string digest) {
  return checked_document("blobs/", std::move(digest));
}

task<result<http_client::response>> registry::blob(std::string_view digest) {
  return get(cat("blobs/", digest), false);
}

}  // namespace interlink::image
