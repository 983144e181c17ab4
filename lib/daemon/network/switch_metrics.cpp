#include "daemon/network/switch_metrics.hpp"

#include "common/util/metrics.hpp"

namespace interlink::network {
namespace {

constexpr metrics::family packets_metric{"interlink_network_packets_total",
                                         "Packets that the switch has passed on, by path."};
constexpr metrics::family bytes_metric{"interlink_network_bytes_total", "The bytes of those packets, by path."};
constexpr metrics::family routes_metric{"interlink_network_routes_total",
                                        "Packets of new flows from the pool, by where the switch has sent the flow."};
constexpr metrics::family drops_metric{"interlink_network_drops_total",
                                       "Packets that the switch has dropped, by cause."};

// In the order of the enumerators.
constexpr std::array path_names{"pool_to_cluster", "cluster_to_pool", "pool_to_pool"};
constexpr std::array route_names{"cluster", "machine", "own_pod", "refused"};
constexpr std::array cause_names{"malformed", "wrong_source", "policy_unknown", "egress_policy", "ingress_policy",
                                 "no_route",  "no_link",      "no_agent",       "queue_full",    "introduction"};
static_assert(cause_names.size() == std::to_underlying(drop_cause::introduction) + 1);

std::vector<std::uint64_t*> counters_by(const metrics::family& kind, std::string_view label,
                                        std::span<const char* const> values) {
  std::vector<std::uint64_t*> counters;
  for (const auto* value : values)
    counters.push_back(&metrics::counter(kind, metrics::format_labels({{label, value}})));
  return counters;
}

}  // namespace

switch_metrics::switch_metrics()
    : packets_(counters_by(packets_metric, "path", path_names)),
      bytes_(counters_by(bytes_metric, "path", path_names)),
      routes_(counters_by(routes_metric, "route", route_names)),
      drops_(counters_by(drops_metric, "cause", cause_names)) {}

}  // namespace interlink::network
