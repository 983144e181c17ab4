#include "runner/image/registry.hpp"

#include "common/io/system.hpp"
#include "runner/image/digest.hpp"
#include "runner/image/manifest.hpp"
#include "runner/image/retry_schedule.hpp"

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

task<result<http_client::response>> send(http_client::url where, const registry::call& wanted,
                                         std::string authorization) {
  const auto timeout = wanted.path.starts_with("blobs/") ? blob_timeout : document_timeout;
  http_client::request request{
      .where = std::move(where), .method = wanted.head ? "HEAD" : "GET", .deadline = steady_now() + timeout};
  request.proxy = http_client::proxy_for(request.where, io::variable);
  request.headers = {{"User-Agent", "interlink-htcondor"}, {"Accept", cat(manifest_types, ", */*")}};
  if (!authorization.empty()) request.headers.emplace_back("Authorization", std::move(authorization));
  if (wanted.offset > 0) request.headers.emplace_back("Range", cat("bytes=", wanted.offset, "-"));
  return http_client::response::fetch(std::move(request));
}

task<fetch_error> error_in(http_client::response response, std::string server) {
  const auto body = co_await response.read_up_to(16 << 10);
  const auto message = registry_error_message(body.value_or(""));
  const auto status = response.status();
  const std::chrono::seconds retry_after(to_number<std::uint16_t>(response.header("Retry-After")).value_or(0));
  fetch_error failure{.is_transient = status == 408 || status == 429 || status / 100 == 5,
                      .status = status,
                      .retry_after = retry_after};
  failure.cause = {cat(server, " answered ", status, message.empty() ? "" : ": ", message), fault::rejected};
  co_return failure;
}

/// The parameters of the first Bearer challenge that names a token service.
std::optional<string_map> bearer_parameters(std::string_view challenges) {
  for (auto& each : read_challenges(challenges)) {
    if (each.scheme == "bearer" && each.parameters.contains("realm")) return std::move(each.parameters);
  }
  return std::nullopt;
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

bool registry::is_the_registry(const http_client::url& where) const {
  return where.secure == base_.secure && authority(where) == authority(base_);
}

task<result<http_client::response>> registry::send_to_registry(call wanted) {
  base_.target = cat("/v2/", name_.repository, "/", wanted.path);
  auto response = co_await send(base_, wanted, authorization_);
  const bool hung_up = !response && response.error().kind != fault::unavailable;
  const bool may_want_tls = !base_.secure && !knows_scheme_;
  if (may_want_tls && (hung_up || (response && response->status() == 400))) {
    base_.secure = true;
    response = co_await send(base_, wanted, authorization_);
    base_.secure = response.has_value();
  }
  if (response) knows_scheme_ = true;
  co_return response;
}

task<fetched<std::string>> registry::answer(std::string challenges, std::string login, bool was_redirected) {
  const auto basic = login.empty() ? "" : "Basic " + login;
  auto bearer = bearer_parameters(challenges);
  if (!bearer) co_return basic;
  auto& parameters = *bearer;
  auto service = http_client::parse_url(parameters["realm"]);
  if (!service) co_return lasting_failure(name_.registry + " names a token service that is no HTTP URL");
  if (!service->secure && !http_client::is_loopback(base_.host))
    co_return lasting_failure(name_.registry + " names a token service without TLS");
  // Behind a redirect the repository may have another name.
  auto& scope = parameters["scope"];
  if (!was_redirected || scope.empty()) scope = cat("repository:", name_.repository, ":pull");
  service->target += cat(service->target.contains('?') ? "&" : "?",
                         "service=", http_client::escape(parameters["service"]), "&scope=", http_client::escape(scope));

  const call plain_get;
  auto response = co_await send(*service, plain_get, basic);
  if (!response) co_return connection_failure(response.error());
  if (response->status() != 200)
    co_return std::unexpected(co_await error_in(std::move(*response), "the token service " + service->host));
  const auto body = co_await response->read_up_to(max_document);
  if (!body) co_return connection_failure(body.error());
  const auto token = token_in(*body);
  if (token.empty() || has_control_characters(token)) co_return lasting_failure("the token service gave no token");
  co_return "Bearer " + token;
}

task<fetched<http_client::response>> registry::get(call wanted) {
  auto response = co_await send_to_registry(wanted);
  auto where = base_;
  int redirects = 0;
  bool has_answered = false;  // a challenge at `where`
  while (response) {
    std::string authorization;
    if (response->status() == 401 && !has_answered) {
      has_answered = true;
      const auto login = is_the_registry(where) ? login_ : "";
      const auto answered = co_await answer(response->list_header("WWW-Authenticate"), login, redirects > 0);
      if (!answered) co_return std::unexpected(answered.error());
      if (answered->empty()) break;
      authorization = *answered;
      if (is_the_registry(where)) authorization_ = authorization;
    } else if (response->status() / 100 == 3 && redirects < max_redirects) {
      const auto next = http_client::follow(where, response->header("Location"));
      if (!next) co_return lasting_failure(name_.registry + " redirects to something that is no HTTP URL");
      if (base_.secure && !next->secure && !wanted.path.starts_with("blobs/"))
        co_return lasting_failure(name_.registry + " redirects to a URL without TLS");
      where = *next;
      ++redirects;
      has_answered = false;
      if (is_the_registry(where)) authorization = authorization_;
    } else {
      break;
    }
    response = co_await send(where, wanted, authorization);
  }
  if (!response) co_return connection_failure(response.error());
  const bool has_content = response->status() == 200 || (response->status() == 206 && wanted.offset > 0);
  if (has_content) co_return std::move(*response);
  co_return std::unexpected(co_await error_in(std::move(*response), name_.registry));
}

task<result<std::string>> registry::document(std::string path) {
  const call wanted{.path = std::move(path)};
  for (retry_schedule retries;;) {
    auto response = co_await get(wanted);
    if (response) {
      auto body = co_await response->read_up_to(max_document);
      if (body) co_return body;
      response = connection_failure(body.error());
    }
    const auto& failure = response.error();
    const auto delay = retries.next_delay(steady_now(), failure.retry_after);
    if (!failure.is_transient || !delay) co_return std::unexpected(failure.cause);
    co_await io::sleep_for(*delay);
  }
}

task<result<std::string>> registry::resolve() {
  if (!name_.digest.empty()) co_return name_.digest;
  // A HEAD does not count against Docker Hub's limit of pulls. Only a GET gives an error's message.
  const call head{.path = "manifests/" + name_.tag, .head = true};
  const auto response = co_await get(head);
  if (!response && response.error().cause.kind != fault::rejected) co_return std::unexpected(response.error().cause);
  if (response && k8s::is_digest(response->header("Docker-Content-Digest")))
    co_return response->header("Docker-Content-Digest");

  const auto body = co_await document(head.path);
  co_return body.transform([](const std::string& text) { return "sha256:" + sha256(text); });
}

task<result<std::string>> registry::checked_document(std::string path, std::string digest) {
  auto body = co_await document(path + digest);
  if (body && "sha256:" + sha256(*body) != digest) co_return fail(cat("what came for ", digest, " has another digest"));
  co_return body;
}

task<result<std::string>> registry::manifest(std::string digest) {
  return checked_document("manifests/", std::move(digest));
}

task<result<std::string>> registry::small_blob(std::string digest) {
  return checked_document("blobs/", std::move(digest));
}

task<fetched<http_client::response>> registry::blob(std::string_view digest, std::uint64_t offset) {
  return get({.path = cat("blobs/", digest), .offset = offset});
}

}  // namespace interlink::image
