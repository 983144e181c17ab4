#pragma once

#include "daemon/links/stats_collector.hpp"

/// What the node's pods use, in the kubelet's forms. No IO.
namespace interlink::kubelet {

/// /metrics/resource, which metrics-server reads.
std::string resource_metrics(const links::node_usage& usage);
/// /metrics/cadvisor, which Prometheus reads: those of cAdvisor's series that the runners measure.
std::string cadvisor_metrics(const links::node_usage& usage);
/// /metrics/probes.
std::string probe_metrics(const std::vector<links::probe_series>& probed);
/// /stats/summary, with CPU, memory and disks.
std::string stats_summary(const links::node_usage& usage, const std::string& node);

}  // namespace interlink::kubelet
