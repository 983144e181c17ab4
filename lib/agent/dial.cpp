#include "agent/dial.hpp"

#include "common/link/upgrade.hpp"
#include "common/packet_link/messages.hpp"
#include "daemon/k8s_client/exec_credential.hpp"
#include "daemon/tls/connection.hpp"

namespace interlink::agent {
namespace {

constexpr duration dial_timeout = 15s;

/// With OpenSSL, which is several times as fast as the HTTP client's own TLS.
task<result<std::shared_ptr<io::connection>>> connect_with_tls(link_target target, instant deadline) {
  const auto trust = tls::context::for_pinned_server(target.certificate, target.authorities);
  if (!trust) co_return std::unexpected(trust.error());
  const auto socket = co_await io::stream::connect(target.url.host, target.url.port, deadline);
  if (!socket) {
    const auto server = http_client::authority(target.url);
    co_return fail(cat("cannot connect to ", server, ": ", socket.error().message), fault::unavailable);
  }
  socket->close_at(deadline);
  co_return co_await tls::connection::connect(*trust, *socket, target.url.host);
}

/// A plugin runs for each dial, so its token is never an old one.
task<result<std::string>> fetch_token(std::string kubeconfig) {
  result<k8s_client::access> found;
  co_await io::offload_reading([&] { found = read_agent_access(kubeconfig); });
  if (!found) co_return std::unexpected(found.error());
  if (!found->plugin) co_return found->token;
  const auto printed = co_await k8s_client::run_exec_plugin(*found->plugin);
  if (!printed) co_return std::unexpected(printed.error());
  if (printed->token.empty()) co_return fail("the exec plugin gives no token: a daemon knows its agents by that");
  co_return printed->token;
}

}  // namespace

result<k8s_client::access> read_agent_access(const std::string& kubeconfig) {
  auto found = k8s_client::read_access(kubeconfig);
  // The message names the daemon's setting.
  if (!found) return fail(replace_all(found.error().message, "Kubernetes.Kubeconfig: ", ""));
  if (found->token.empty() && !found->plugin)
    return fail(cat("the user in ", kubeconfig, " needs a token or a tokenFile: a daemon knows its agents by that"));
  return found;
}

task<result<std::shared_ptr<io::connection>>> dial(link_target target, identity caller) {
  const auto token = co_await fetch_token(caller.kubeconfig);
  if (!token) co_return std::unexpected(token.error());
  const auto deadline = steady_now() + dial_timeout;
  const auto peer = co_await connect_with_tls(target, deadline);
  if (!peer) co_return peer;

  http_client::request request{
      .where = target.url, .headers = link::upgrade_headers(packet_link::protocol_name, *token), .deadline = deadline};
  request.headers.emplace_back(packet_link::node_header, caller.node_name);
  auto response = co_await http_client::response::fetch(*peer, std::move(request));
  if (!response) co_return std::unexpected(response.error());
  const auto server = http_client::authority(target.url);
  co_return co_await link::finish_upgrade(std::move(*response), packet_link::protocol_name, server);
}

}  // namespace interlink::agent
