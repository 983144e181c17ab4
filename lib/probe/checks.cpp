#include "probe/checks.hpp"

#include "os/stream.hpp"
#include "probe/grpc.hpp"
#include "probe/http.hpp"

namespace interlink::probe {
namespace {

url first_url(const kube::handler& action, const std::string& address) {
  return {.secure = action.kind == kube::mechanism::https,
          .host = action.host.empty() ? address : action.host,
          .port = action.port,
          .target = action.path.starts_with('/') ? action.path : "/" + action.path};
}

outcome unknown_port() { return {grade::error, "the container declares no port of that name"}; }

}  // namespace

task<outcome> check_network(kube::handler action, std::string address, instant deadline) {
  if (action.port == 0) co_return unknown_port();
  const auto where = first_url(action, address);
  if (action.kind == kube::mechanism::http || action.kind == kube::mechanism::https) {
    const auto answer = co_await http_get(where, action.headers, "kube-probe/1.34", deadline);
    if (answer.status == 0) co_return answer.problem;
    if (answer.status >= 200 && answer.status < 400) co_return outcome{};
    co_return outcome{grade::failure, cat("HTTP probe failed with statuscode: ", answer.status)};
  }
  const auto connection = co_await os::stream::connect(where.host, where.port, deadline);
  if (!connection) co_return connect_failure(where, connection.error());
  if (action.kind == kube::mechanism::tcp) co_return outcome{};
  co_return co_await check_health(*connection, authority(where), action.path);
}

task<outcome> call_http_hook(kube::handler action, std::string address, instant deadline) {
  if (action.port == 0) co_return unknown_port();
  auto where = first_url(action, address);
  auto answer = co_await http_get(where, action.headers, "kube-lifecycle/1.34", deadline);
  if (answer.plain_text_peer) {
    where.secure = false;
    std::erase_if(action.headers, [](const kube::header& each) { return lowercase(each.name) == "authorization"; });
    answer = co_await http_get(where, action.headers, "kube-lifecycle/1.34", deadline);
  }
  if (answer.status == 0) co_return answer.problem;
  co_return outcome{};
}

}  // namespace interlink::probe
