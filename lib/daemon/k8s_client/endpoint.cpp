#include "daemon/k8s_client/endpoint.hpp"

#include "common/util/log.hpp"
#include "common/util/metrics.hpp"

namespace interlink::k8s_client {
namespace {

constexpr metrics::family requests{"interlink_kubernetes_requests_total",
                                   "Calls of the API server, by method and status; 0 is no answer."};
constexpr metrics::family server_up{"interlink_kubernetes_up",
                                    "Whether the API server answered the last call, and took the credential."};

constexpr duration connect_limit = 10s;

}  // namespace

result<std::unique_ptr<endpoint>> endpoint::open(std::string kubeconfig) {
  std::unique_ptr<endpoint> self(new endpoint(std::move(kubeconfig)));
  return read_access(self->kubeconfig_)
      .and_then([&](access found) { return self->adopt(std::move(found)); })
      .transform([&] { return std::move(self); });
}

result<> endpoint::adopt(access found) {
  access_.token = found.token;
  if (found == access_) return {};
  auto settings = tls::context::for_client(found.own, found.authorities, found.verifies);
  if (!settings) return fail("Kubernetes.Kubeconfig: " + settings.error().message);
  tls_ = std::move(*settings);
  access_ = std::move(found);
  ++generation_;
  return {};
}

task<> endpoint::refresh() {
  const duration max_age = is_refused_ ? 1s : 60s;
  if (steady_now() < read_at_ + max_age) co_return;
  read_at_ = steady_now();
  result<access> found;
  co_await io::offload_reading([&] { found = read_access(kubeconfig_); });
  const auto adopted = found.and_then([this](const access& fresh) { return adopt(fresh); });
  if (!adopted) log::warning(adopted.error().message, "; the last credentials stay in use");
}

task<result<std::shared_ptr<io::connection>>> endpoint::connect() const {
  const auto where = access_.server;
  const auto socket = co_await io::stream::connect(where.host, where.port, steady_now() + connect_limit);
  if (!socket)
    co_return fail(cat("cannot connect to ", http_client::authority(where), ": ", socket.error().message),
                   fault::unavailable);
  co_return co_await tls::connection::connect(tls_, *socket, access_.server_name);
}

http_client::request endpoint::request_for(std::string method, const std::string& path) const {
  http_client::request asked{.where = access_.server,
                             .method = std::move(method),
                             .headers = {{"Accept", "application/json"}, {"User-Agent", "interlink-htcondor"}}};
  asked.where.target += path;
  if (!access_.token.empty()) asked.headers.emplace_back("Authorization", "Bearer " + access_.token);
  return asked;
}

void endpoint::note(std::string_view method, unsigned status, std::string_view error_message) {
  ++metrics::counter(requests, cat("method=\"", method, "\",code=\"", status, "\""));
  is_refused_ = status == 401;
  const bool fails = status == 0 || is_refused_;
  if (fails && !is_failing_)
    log::error("the API server ", is_refused_ ? "refuses the credential" : "does not answer: ", error_message);
  if (!fails && is_failing_) log::info("the API server answers again");
  is_failing_ = fails;
  metrics::gauge(server_up) = fails ? 0 : 1;
}

}  // namespace interlink::k8s_client
