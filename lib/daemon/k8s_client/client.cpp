#include "daemon/k8s_client/client.hpp"

#include <poll.h>

#include "daemon/k8s_client/answer.hpp"

namespace interlink::k8s_client {
namespace {

constexpr duration call_limit = 30s;
constexpr duration max_call_silence = 15s;
/// Shorter than the server's own, and than most load balancers'.
constexpr duration max_idleness = 45s;
constexpr std::size_t max_answer_bytes = 64 << 20;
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

/// An idle connection has nothing to say but that it is closing.
bool is_closing(const io::connection& peer) {
  pollfd state{.fd = peer.socket().descriptor(), .events = POLLIN};
  return state.fd < 0 || poll(&state, 1, 0) != 0;
}

}  // namespace

error failure_of(unsigned status, std::string_view body) {
  const auto words = parse_json(body).and_then([](const json::value& document) {
    return try_parse([&] {
      const field top(document, "");
      if (top["kind"].text() != "Status") top.refuse("is no Status");
      return top["message"].text();
    });
  });
  // A proxy's 404 says nothing about any object.
  if (!words) return {cat("the API server's address answered ", status, ": ", one_line(body, 200)), fault::unavailable};
  return {one_line(*words), fault_of(status)};
}

std::string path_of(std::string_view namespace_name, std::string_view resource, std::string_view name) {
  return cat("/api/v1/namespaces/", http_client::escape(namespace_name), "/", resource, name.empty() ? "" : "/",
             http_client::escape(name));
}

duration retry_after(std::string_view header) {
  return 1s * std::clamp(to_number<int>(trim(header)).value_or(1), 1, 30);
}

std::shared_ptr<io::connection> client::take_idle() {
  while (!idle_.empty()) {
    auto last = std::move(idle_.back());
    idle_.pop_back();
    if (last.generation == server_->generation() && !is_closing(*last.peer)) return std::move(last.peer);
  }
  return nullptr;
}

task<result<client::answer>> client::exchange(http_client::request asked) {
  const auto generation = server_->generation();
  result<std::shared_ptr<io::connection>> peer = take_idle();
  if (!*peer) peer = co_await server_->connect();
  if (!peer) co_return std::unexpected(peer.error());

  asked.deadline = steady_now() + call_limit;
  asked.max_silence = max_call_silence;
  auto response = co_await http_client::response::fetch(*peer, std::move(asked));
  // Whatever has cut this connection off has probably cut the others too.
  if (!response) idle_.clear();
  if (!response) co_return std::unexpected(response.error());
  auto body = co_await response->read_up_to(max_answer_bytes);
  if (!body) co_return std::unexpected(body.error());
  if (response->leaves_connection_open()) {
    (*peer)->socket().close_at(steady_now() + max_idleness);
    idle_.push_back({*peer, generation});
  }
  co_return answer{response->status(), std::move(*body), retry_after(response->header("Retry-After"))};
}

task<result<json::value>> client::call(std::string method, std::string path, std::string body) {
  const auto turn = co_await turns_.acquire();
  for (int tries = 1;; ++tries) {
    co_await server_->refresh();
    auto asked = server_->request_for(method, path);
    const auto* const type = method == "PATCH" ? "application/strategic-merge-patch+json" : "application/json";
    if (!body.empty()) asked.headers.emplace_back("Content-Type", type);
    asked.body = body;

    const auto answered = co_await exchange(std::move(asked));
    server_->note(method, answered ? answered->status : 0, answered ? "" : answered.error().message);
    if (!answered) co_return fail(answered.error().message, fault::unavailable);
    if (answered->status == too_many_requests && tries < max_tries) {
      co_await io::sleep_for(answered->pause);
      continue;
    }
    if (answered->status / 100 != 2) co_return std::unexpected(failure_of(answered->status, answered->body));
    auto document = parse_answer(answered->body);
    if (!document || !document->is_object()) co_return fail("the API server's answer is no object", fault::unavailable);
    co_return document;
  }
}

}  // namespace interlink::k8s_client
