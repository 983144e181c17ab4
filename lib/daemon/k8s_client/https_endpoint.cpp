#include <poll.h>

#include "common/http_client/client.hpp"
#include "common/util/log.hpp"
#include "common/util/metrics.hpp"
#include "daemon/k8s_client/credential_source.hpp"
#include "daemon/k8s_client/endpoint.hpp"
#include "daemon/tls/connection.hpp"

namespace interlink::k8s_client {
namespace {

constexpr metrics::family requests{"interlink_kubernetes_requests_total",
                                   "Calls of the API server, by method and status; 0 is no answer."};
constexpr metrics::family server_up{"interlink_kubernetes_up",
                                    "Whether the API server answered the last call, and took the credential."};

constexpr duration api_connect_timeout = 10s;
constexpr duration api_request_timeout = 30s;
constexpr duration max_response_silence = 15s;
/// Shorter than the server's own, and than most load balancers'.
constexpr duration api_idle_timeout = 45s;
constexpr std::size_t max_api_response_bytes = 64 << 20;
constexpr std::size_t max_watch_error_bytes = 64 << 10;

/// Another endpoint's server, with a client certificate in place of its credential.
class certificate_source final : public credential_source {
 public:
  certificate_source(const endpoint& base, std::function<result<tls::identity>()> identity)
      : base_(&base), identity_(std::move(identity)) {}

  task<result<access>> get(bool /*was_refused*/) override {
    const auto& base = base_->present_access();
    co_return identity_().transform([&base](const tls::identity& own) {
      return access{.server = base.server,
                    .server_name = base.server_name,
                    .authorities = base.authorities,
                    .verifies = base.verifies,
                    .own = own};
    });
  }

 private:
  const endpoint* base_;
  std::function<result<tls::identity>()> identity_;
};

/// The API server over HTTPS, and the credentials for it as they rotate.
class https_endpoint final : public endpoint {
 public:
  https_endpoint(std::unique_ptr<credential_source> source, bool reports_outages)
      : source_(std::move(source)), reports_outages_(reports_outages) {}

  std::unique_ptr<transport> make_transport() override;
  [[nodiscard]] bool is_failing() const override { return is_failing_; }
  [[nodiscard]] const access& present_access() const override { return access_; }
  /// Rises when a connection that was made earlier would present an old certificate.
  [[nodiscard]] std::uint32_t generation() const { return generation_; }

  result<> use_credentials(access found) {
    // A new token alone needs no new connections.
    access_.token = found.token;
    if (found == access_) return {};
    auto context = tls::context::for_client(found.own, found.authorities, found.verifies);
    if (!context) return fail("Kubernetes.Kubeconfig: " + context.error().message);
    tls_ = std::move(*context);
    access_ = std::move(found);
    ++generation_;
    return {};
  }

  /// Fails if there are none at all.
  task<result<>> refresh_credentials() {
    auto found = co_await source_->get(is_unauthorized_);
    if (!found) co_return std::unexpected(found.error());
    if (*found == access_ || *found == unusable_) co_return result<>();
    auto used = use_credentials(*found);
    if (used || generation_ == 0) co_return used;
    log::warning(used.error().message, "; the last credentials stay in use");
    unusable_ = std::move(*found);
    co_return result<>();
  }

  [[nodiscard]] task<result<std::shared_ptr<io::connection>>> connect() const {
    const auto where = access_.server;
    const auto socket = co_await io::stream::connect(where.host, where.port, steady_now() + api_connect_timeout);
    if (!socket)
      co_return fail(cat("cannot connect to ", http_client::authority(where), ": ", socket.error().message),
                     fault::unavailable);
    co_return co_await tls::connection::connect(tls_, *socket, access_.server_name);
  }

  [[nodiscard]] http_client::request to_http(const api_request& request) const {
    http_client::request http{.where = access_.server,
                              .method = request.method,
                              .headers = {{"Accept", "application/json"}, {"User-Agent", "interlink-htcondor"}}};
    http.where.target += request.path;
    if (!access_.token.empty()) http.headers.emplace_back("Authorization", "Bearer " + access_.token);
    const auto* const type = request.method == "PATCH" ? "application/strategic-merge-patch+json" : "application/json";
    if (!request.body.empty()) http.headers.emplace_back("Content-Type", type);
    http.body = request.body;
    return http;
  }

  /// Takes the status of each response, or why none came, for the log and the metrics.
  void count_response(std::string_view method, const result<unsigned>& status) {
    ++metrics::counter(requests, cat("method=\"", method, "\",code=\"", status.value_or(0), "\""));
    is_unauthorized_ = status == 401U;
    const bool was_failing = std::exchange(is_failing_, !status || is_unauthorized_);
    if (!reports_outages_) return;
    if (!status && !was_failing) log::error("the API server does not answer: ", status.error().message);
    if (is_unauthorized_ && !was_failing) log::error("the API server refuses the credential");
    if (!is_failing_ && was_failing) log::info("the API server answers again");
    metrics::gauge(server_up) = is_failing_ ? 0 : 1;
  }

 private:
  std::unique_ptr<credential_source> source_;
  bool reports_outages_;
  access access_;
  access unusable_;  // the last that has been warned of
  tls::context tls_;
  std::uint32_t generation_ = 0;
  bool is_unauthorized_ = false;  // the last response was a 401
  bool is_failing_ = false;
};

/// An idle connection becomes readable only when the server closes it.
bool is_closing(const io::connection& peer) {
  pollfd state{.fd = peer.socket().descriptor(), .events = POLLIN};
  return state.fd < 0 || poll(&state, 1, 0) != 0;
}

/// Keeps its connections open from one request to the next. A watch has a connection to itself.
class https_transport final : public transport {
 public:
  explicit https_transport(https_endpoint& server) : server_(&server) {}

  task<result<api_response>> send(api_request request) override {
    auto response = co_await exchange(&request);
    server_->count_response(request.method, response.transform([](const api_response& each) { return each.status; }));
    if (!response) co_return fail(response.error().message, fault::unavailable);
    co_return response;
  }

  task<result<api_response>> watch(std::string path, duration max_silence, watch_sink sink) override {
    auto stream = co_await open_stream(std::move(path), max_silence);
    server_->count_response("WATCH", stream.transform([](const auto& each) { return each.status(); }));
    if (!stream) co_return fail(stream.error().message, fault::unavailable);

    api_response response{.status = stream->status(), .retry_after = retry_after(stream->header("Retry-After"))};
    if (response.status != 200) {
      const auto body = co_await stream->read_up_to(max_watch_error_bytes);
      response.body = body.value_or("");
      co_return response;
    }
    for (;;) {
      const auto chunk = co_await stream->read();
      if (!chunk) co_return fail("the watch broke off", fault::unavailable);
      if (chunk->empty()) co_return response;
      if (const auto consumed = sink(*chunk); !consumed) co_return std::unexpected(consumed.error());
    }
  }

 private:
  struct idle_connection {
    std::shared_ptr<io::connection> peer;
    std::uint32_t generation = 0;  // the endpoint's, when it was made
  };

  /// Null if none is left that can be used.
  std::shared_ptr<io::connection> pop_idle_connection() {
    while (!idle_.empty()) {
      auto last = std::move(idle_.back());
      idle_.pop_back();
      if (last.generation == server_->generation() && !is_closing(*last.peer)) return std::move(last.peer);
    }
    return nullptr;
  }

  task<result<api_response>> exchange(const api_request* wanted) {
    const auto refreshed = co_await server_->refresh_credentials();
    if (!refreshed) co_return std::unexpected(refreshed.error());
    auto request = server_->to_http(*wanted);
    const auto generation = server_->generation();
    result<std::shared_ptr<io::connection>> peer = pop_idle_connection();
    if (!*peer) peer = co_await server_->connect();
    if (!peer) co_return std::unexpected(peer.error());

    request.deadline = steady_now() + api_request_timeout;
    request.max_silence = max_response_silence;
    auto response = co_await http_client::response::fetch(*peer, std::move(request));
    // Whatever has cut this connection off has probably cut the others too.
    if (!response) idle_.clear();
    if (!response) co_return std::unexpected(response.error());
    auto body = co_await response->read_up_to(max_api_response_bytes);
    if (!body) co_return std::unexpected(body.error());
    if (response->leaves_connection_open()) {
      (*peer)->socket().close_at(steady_now() + api_idle_timeout);
      idle_.push_back({*peer, generation});
    }
    co_return api_response{response->status(), std::move(*body), retry_after(response->header("Retry-After"))};
  }

  task<result<http_client::response>> open_stream(std::string path, duration max_silence) {
    const auto refreshed = co_await server_->refresh_credentials();
    if (!refreshed) co_return std::unexpected(refreshed.error());
    const auto peer = co_await server_->connect();
    if (!peer) co_return std::unexpected(peer.error());
    auto request = server_->to_http({.method = "GET", .path = std::move(path)});
    request.max_silence = max_silence;
    co_return co_await http_client::response::fetch(*peer, std::move(request));
  }

  https_endpoint* server_;
  std::vector<idle_connection> idle_;
};

std::unique_ptr<transport> https_endpoint::make_transport() { return std::make_unique<https_transport>(*this); }

}  // namespace

result<std::unique_ptr<endpoint>> open_endpoint(std::string kubeconfig) {
  auto found = read_access(kubeconfig);
  if (!found) return std::unexpected(found.error());
  auto source = std::make_unique<kubeconfig_source>(std::move(kubeconfig), *found);
  auto server = std::make_unique<https_endpoint>(std::move(source), true);
  if (const auto used = server->use_credentials(std::move(*found)); !used) return std::unexpected(used.error());
  return server;
}

std::unique_ptr<endpoint> open_endpoint_as(const endpoint& base, std::function<result<tls::identity>()> identity) {
  return std::make_unique<https_endpoint>(std::make_unique<certificate_source>(base, std::move(identity)), false);
}

duration retry_after(std::string_view header) {
  return 1s * std::clamp(to_number<int>(trim(header)).value_or(1), 1, 30);
}

}  // namespace interlink::k8s_client
