#include "api/endpoints.hpp"
#include "base/metrics.hpp"

namespace interlink::api {
namespace {

constexpr metrics::family pod_count{"interlink_pods", "Pods by state."};
constexpr metrics::family schedd_up{"interlink_schedd_up", "Whether the last queue query succeeded."};

/// /pods, a few at a time, since all of a large table would hold up the loop.
struct pod_listing {
  pods::service* pods;
  strings uids;
  bool begun = false;
  bool ended = false;

  task<std::optional<std::string>> next() {
    if (ended) co_return std::nullopt;
    co_await os::yield();
    const auto rest = uids.size() - std::min<std::size_t>(uids.size(), 64);
    auto piece = pods->summaries(std::span(uids).subspan(rest));
    uids.resize(rest);
    if (!piece.empty() && !std::exchange(begun, true)) piece.erase(0, 1);
    ended = uids.empty();
    co_return ended ? piece + "]}" : piece;
  }
};

}  // namespace

task<http::reply> handle_health(backend* /*parts*/, http::request* /*request*/) {
  co_return http::reply{.body = R"({"status":"ok"})"};
}

task<http::reply> handle_readiness(backend* parts, http::request* request) {
  if (const auto ready = parts->node.ready(); !ready) co_return http::refusal_reply(503, ready.error().message);
  co_return co_await handle_health(parts, request);
}

task<http::reply> handle_metrics(backend* parts, http::request* /*request*/) {
  auto text = metrics::heading(pod_count, "gauge");
  for (const auto& [state, count] : parts->pods.count_by_state())
    text += cat(pod_count.name, "{state=\"", state, "\"} ", count, "\n");
  text += cat(metrics::heading(schedd_up, "gauge"), schedd_up.name, parts->pods.schedd().reachable ? " 1\n" : " 0\n",
              metrics::render());
  co_return http::reply{.content_type = "text/plain; version=0.0.4", .body = std::move(text)};
}

task<http::reply> handle_pods(backend* parts, http::request* request) {
  constexpr std::string_view filter = "uid=";
  const auto listing = std::make_shared<pod_listing>(&parts->pods);
  if (request->query.starts_with(filter)) {
    listing->uids.push_back(request->query.substr(filter.size()));
  } else {
    listing->uids = parts->pods.uids();
  }
  http::reply answer{.body = R"({"pods":[)"};
  answer.more = [listing] { return listing->next(); };
  co_return answer;
}

task<http::reply> handle_node(backend* parts, http::request* /*request*/) {
  auto text = co_await parts->node.node_json();
  co_return http::reply{.body = std::move(text)};
}

task<http::reply> handle_inventory(backend* parts, http::request* /*request*/) {
  auto text = co_await parts->node.inventory_json();
  co_return http::reply{.body = std::move(text)};
}

}  // namespace interlink::api
