#include "daemon/frontends/admin/routes.hpp"
#include "common/util/metrics.hpp"
#include "daemon/frontends/interlink/pod_json.hpp"

namespace interlink::api {
namespace {

constexpr metrics::family pod_count{"interlink_pods", "Pods by state."};
constexpr metrics::family schedd_up{"interlink_schedd_up", "Whether the last queue query succeeded."};

constexpr metrics::family pods_in_doubt{"interlink_pods_in_doubt",
                                        "Pods that wait because something about them cannot be told."};
constexpr metrics::family pods_unasked{"interlink_pods_unasked", "Pods that nobody has asked about for a while."};
constexpr metrics::family disk_full{"interlink_data_disk_full",
                                    "Whether the data directory's reserve has been given back."};

constexpr metrics::family access_point_up{"interlink_access_point_up",
                                          "Whether the access point's last queue query succeeded."};
constexpr metrics::family access_point_jobs{"interlink_access_point_jobs",
                                            "Jobs that the access point has or is about to get."};

std::string access_point_gauges(const std::vector<pods::access_point_report>& reports) {
  metrics::family_writer up(access_point_up, metrics::type::gauge);
  metrics::family_writer jobs(access_point_jobs, metrics::type::gauge);
  for (const auto& each : reports) {
    const auto labels = metrics::format_labels({{"access_point", each.name}});
    const bool is_up = each.contact.reachable && each.contact.checked != 0;
    up.add(labels, is_up ? 1 : 0);
    jobs.add(labels, each.jobs);
  }
  return up.text() + jobs.text();
}

std::string gauge(const metrics::family& kind, std::size_t value) {
  metrics::family_writer writer(kind, metrics::type::gauge);
  writer.add("", value);
  return writer.text();
}

/// /pods, a few at a time, since all of a large table would hold up the loop.
class pod_listing {
 public:
  pod_listing(backend& daemon, strings uids) : parts_(&daemon), uids_(std::move(uids)) {}

  task<std::optional<std::string>> next() {
    constexpr int pods_in_a_chunk = 64;
    if (has_ended_) co_return std::nullopt;
    co_await io::yield();
    std::string chunk;
    for (int count = 0; count < pods_in_a_chunk && !uids_.empty(); ++count) {
      io::isolate_call(uids_.back(), [&] { add_pod(uids_.back(), chunk); });
      uids_.pop_back();
    }
    has_ended_ = uids_.empty();
    if (has_ended_) chunk += "]}";
    co_return chunk;
  }

 private:
  void add_pod(const std::string& uid, std::string& chunk) {
    auto status = parts_->pods.status(uid);
    if (!status) return;
    const bool waits_until_ready =
        parts_->config.probes.report_waiting_until_ready && !parts_->pods.is_a_nodes_pod(uid);
    auto summary = pod_summary(std::move(*status), waits_until_ready);
    if (const auto idle_time = parts_->pods.unasked_for(uid)) summary["unaskedSeconds"] = *idle_time / 1s;
    if (const auto link = parts_->link_state(uid); !link.empty()) summary["link"] = link;
    const auto item = to_text(summary);
    if (std::exchange(has_begun_, true)) chunk += ',';
    chunk += item;
  }

  backend* parts_;
  strings uids_;
  bool has_begun_ = false;
  bool has_ended_ = false;
};

}  // namespace

task<http::reply> handle_health(backend* /*daemon*/, http::request* /*request*/) {
  co_return json_reply({{"status", "ok"}});
}

task<http::reply> handle_readiness(backend* daemon, http::request* request) {
  if (daemon->pods.is_leaving()) co_return http::error_reply(503, std::string(pods::leaving_message));
  if (const auto ready = daemon->node.ready(); !ready) co_return http::error_reply(503, ready.error().message);
  const auto error_message = daemon->node_error();
  if (!error_message.empty()) co_return http::error_reply(503, error_message);
  co_return co_await handle_health(daemon, request);
}

std::string render_metrics(backend& daemon) {
  const auto counts = daemon.pods.count_pods();
  metrics::family_writer by_state(pod_count, metrics::type::gauge);
  for (const auto& [state, count] : counts.by_state) by_state.add(metrics::format_labels({{"state", state}}), count);
  auto text = by_state.text();
  text += gauge(pods_in_doubt, counts.in_doubt);
  text += gauge(pods_unasked, counts.unasked);
  text += gauge(schedd_up, daemon.pods.schedd().reachable ? 1 : 0);
  text += gauge(disk_full, daemon.pods.disk_error().empty() ? 0 : 1);
  if (daemon.config.names_access_points()) text += access_point_gauges(daemon.pods.access_point_reports());
  return text + metrics::render();
}

task<http::reply> handle_metrics(backend* daemon, http::request* /*request*/) {
  co_return http::reply{.content_type = "text/plain; version=0.0.4", .body = render_metrics(*daemon)};
}

task<http::reply> handle_pods(backend* daemon, http::request* request) {
  constexpr std::string_view filter = "uid=";
  const bool names_one_pod = request->query.starts_with(filter);
  auto uids = names_one_pod ? strings{request->query.substr(filter.size())} : daemon->pods.uids();
  if (names_one_pod) daemon->pods.record_interest(uids.front());
  if (!request->is_from_owner)
    std::erase_if(uids, [daemon](const std::string& uid) { return daemon->pods.is_a_nodes_pod(uid); });
  const auto listing = std::make_shared<pod_listing>(*daemon, std::move(uids));
  http::reply answer{.body = R"({"pods":[)"};
  answer.more = [listing] { return listing->next(); };
  co_return answer;
}

task<http::reply> handle_node(backend* daemon, http::request* /*request*/) {
  auto text = co_await daemon->node.node_json();
  co_return http::reply{.body = std::move(text)};
}

task<http::reply> handle_network(backend* parts, http::request* request) {
  const auto report = parts->network_report();
  if (!report) co_return json_reply({});
  if (!request->is_from_owner)
    co_return http::error_reply(403, "only the daemon's own user may see the cluster's nodes");
  co_return json_reply(*report);
}

task<http::reply> handle_inventory(backend* daemon, http::request* /*request*/) {
  auto text = co_await daemon->node.inventory_json();
  co_return http::reply{.body = std::move(text)};
}

}  // namespace interlink::api
