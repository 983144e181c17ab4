#include "common/probe/checks.hpp"

#include <algorithm>

#include "common/http_client/client.hpp"
#include "common/probe/grpc.hpp"

namespace interlink::probe {
namespace {

// The kubelet's limits.
constexpr std::size_t max_body = 10 << 10;
constexpr int max_redirects = 10;
/// A warning goes into every snapshot of the pod.
constexpr std::size_t max_body_in_warning = 200;

struct http_answer {
  unsigned status = 0;  // 0: there was none, and `error_message` says why
  outcome failure;
  bool plain_text_peer = false;  // HTTPS was answered in plain HTTP
  std::string body;
};

outcome unknown_port() { return {grade::error, "the container declares no port of that name"}; }

http_client::url first_url(const k8s::handler& action, const pod_address& pod) {
  return {.secure = action.kind == k8s::mechanism::https,
          .host = action.host.empty() ? pod.host : action.host,
          .port = action.port,
          .target = action.path.starts_with('/') ? action.path : "/" + action.path};
}

/// The pod's headers replace the defaults, and an empty Accept removes that one.
http_client::header_list headers_of(const k8s::handler& action, std::string_view agent) {
  http_client::header_list headers;
  const auto add_default = [&](std::string_view name, std::string_view value) {
    const auto replaces = [&](const k8s::header& each) { return lowercase(each.name) == lowercase(name); };
    if (std::ranges::none_of(action.headers, replaces)) headers.emplace_back(name, value);
  };
  add_default("User-Agent", agent);
  add_default("Accept", "*/*");
  for (const auto& [name, value] : action.headers) {
    const bool removes_accept = value.empty() && lowercase(name) == "accept";
    if (!removes_accept) headers.emplace_back(name, value);
  }
  return headers;
}

http_client::request first_request(const k8s::handler& action, const pod_address& pod, std::string_view agent,
                                   instant deadline) {
  return {.where = first_url(action, pod),
          .headers = headers_of(action, agent),
          .whom = http_client::trust::anyone,
          .network = pod.network,
          .deadline = deadline,
          .max_silence = deadline - steady_now()};
}

http_answer no_answer(grade result, std::string message) { return {.failure = {result, std::move(message)}}; }

task<std::optional<outcome>> check_before_connecting(pod_address pod, http_client::url target, instant deadline) {
  if (!pod.check_listener) co_return std::nullopt;
  co_return co_await pod.check_listener(target.host, target.port, deadline);
}

/// A GET as the kubelet makes it: redirects are followed on the same host, and one to another host is the answer.
task<http_answer> http_get(http_client::request request, pod_address pod) {
  for (int redirects = 0; redirects < max_redirects; ++redirects) {
    const auto rejected = co_await check_before_connecting(pod, request.where, request.deadline);
    if (rejected) co_return http_answer{.failure = *rejected};
    auto answer = co_await http_client::response::fetch(request);
    if (!answer) {
      auto failed = no_answer(grade::failure, answer.error().message);
      failed.plain_text_peer = answer.error().kind == fault::malformed;
      co_return failed;
    }
    const auto body = co_await answer->read_up_to(max_body);
    if (!body) {
      const bool timed_out = body.error().kind == fault::unavailable;
      co_return no_answer(timed_out ? grade::failure : grade::error, body.error().message);
    }
    const auto location = answer->header("Location");
    const bool is_redirect = answer->status() / 100 == 3 && !location.empty();
    http_answer last{.status = answer->status(), .body = *body};
    if (!is_redirect) co_return last;
    const auto next = http_client::follow(request.where, location);
    if (!next) co_return no_answer(grade::failure, "the redirect's Location is not an HTTP URL");
    if (lowercase(next->host) != lowercase(request.where.host)) co_return last;
    request.where = *next;
  }
  co_return no_answer(grade::failure, cat("stopped after ", max_redirects, " redirects"));
}

outcome outcome_of_probe(const http_answer& answer) {
  if (answer.status == 0) return answer.failure;
  if (answer.status / 100 == 2) return {};
  if (answer.status / 100 == 3)
    return {.warning = "Probe terminated redirects, Response body: " + one_line(answer.body, max_body_in_warning)};
  return {grade::failure, cat("HTTP probe failed with statuscode: ", answer.status)};
}

}  // namespace

outcome connection_failure(const std::string& host, std::uint16_t port, std::string_view cause) {
  const http_client::url target{.host = host, .port = port};
  return {grade::failure, cat("cannot connect to ", authority(target), ": ", cause)};
}

outcome foreign_listener(std::uint16_t port) {
  return {grade::failure, cat("a process outside the pod listens on port ", port, " of its machine")};
}

task<std::optional<outcome>> check_reported_listener(journal::port_holders reported, std::string host,
                                                     std::uint16_t port, instant deadline) {
  if (std::ranges::contains(reported.pod, port)) co_return std::nullopt;
  if (std::ranges::contains(reported.others, port)) co_return foreign_listener(port);
  if (!std::ranges::contains(reported.nobody, port))
    co_return outcome{grade::failure, cat("the redirect leads to port ", port, ", which the pod does not declare")};
  // The report lags a moment behind. A listener that is newer counts neither for the pod nor against it.
  const auto socket = co_await io::stream::connect(host, port, deadline);
  if (!socket) co_return connection_failure(host, port, socket.error().message);
  co_return outcome{grade::error, cat("it is not known yet who listens on port ", port)};
}

task<outcome> check_network(k8s::handler action, pod_address pod, instant deadline) {
  if (action.port == 0) co_return unknown_port();
  if (action.kind == k8s::mechanism::http || action.kind == k8s::mechanism::https) {
    const auto answer = co_await http_get(first_request(action, pod, "kube-probe/1.34", deadline), pod);
    co_return outcome_of_probe(answer);
  }
  const auto target = first_url(action, pod);
  const auto rejected = co_await check_before_connecting(pod, target, deadline);
  if (rejected) co_return *rejected;
  const auto socket = co_await io::stream::connect(target.host, target.port, deadline, pod.network);
  if (!socket) co_return connection_failure(target.host, target.port, socket.error().message);
  if (action.kind == k8s::mechanism::tcp) co_return outcome{};
  co_return co_await check_health(*socket, authority(target), action.path);
}

task<outcome> call_http_hook(k8s::handler action, pod_address pod, instant deadline) {
  if (action.port == 0) co_return unknown_port();
  auto request = first_request(action, pod, "kube-lifecycle/1.34", deadline);
  auto answer = co_await http_get(request, pod);
  if (answer.plain_text_peer) {
    request.where.secure = false;
    std::erase_if(request.headers, [](const auto& header) { return lowercase(header.first) == "authorization"; });
    answer = co_await http_get(request, pod);
  }
  if (answer.status == 0) co_return answer.failure;
  co_return outcome{};
}

}  // namespace interlink::probe
