#include "daemon/frontends/kubelet/server/usage.hpp"

#include "common/util/metrics.hpp"

namespace interlink::kubelet {
namespace {

constexpr metrics::family container_start_time{"container_start_time_seconds", "When the container started."};

std::string in_seconds(std::uint64_t nanoseconds) {
  return cat(nanoseconds / one_second, ".", cat(one_second + (nanoseconds % one_second)).substr(1));
}

/// The two families of the node, of pods, or of containers.
class usage_series {
 public:
  explicit usage_series(std::string_view subject)
      : cpu_({cat(subject, "_cpu_usage_seconds_total"), "Processor time used."}, metrics::type::counter),
        memory_({cat(subject, "_memory_working_set_bytes"), "Memory that cannot be reclaimed."}, metrics::type::gauge) {
  }

  void add(std::string_view labels, const link::container_usage& used, timestamp measured) {
    cpu_.add(labels, in_seconds(used.cpu_nanoseconds), measured);
    memory_.add(labels, used.memory_bytes, measured);
  }

  [[nodiscard]] std::string text() const { return cpu_.text() + memory_.text(); }

 private:
  metrics::family_writer cpu_;
  metrics::family_writer memory_;
};

json::object stats_of(const link::container_usage& used, timestamp measured) {
  const auto time = format_time(measured);
  const json::object cpu{
      {"time", time}, {"usageNanoCores", used.cpu_nanocores}, {"usageCoreNanoSeconds", used.cpu_nanoseconds}};
  const json::object memory{{"time", time}, {"usageBytes", used.memory_bytes}, {"workingSetBytes", used.memory_bytes}};
  return {{"startTime", format_time(std::max<timestamp>(used.started, 0))}, {"cpu", cpu}, {"memory", memory}};
}

}  // namespace

std::string resource_metrics(const links::node_usage& usage) {
  usage_series of_node("node");
  usage_series of_pods("pod");
  usage_series of_containers("container");
  metrics::family_writer starts(container_start_time, metrics::type::gauge);
  of_node.add("", usage.total, usage.measured);
  for (const auto& pod : usage.pods) {
    const metrics::label namespace_label{"namespace", pod.namespace_name};
    const metrics::label pod_label{"pod", pod.name};
    of_pods.add(metrics::format_labels({namespace_label, pod_label}), pod.total(), pod.measured);
    for (const auto& each : pod.containers) {
      const auto labels = metrics::format_labels({{"container", each.name}, namespace_label, pod_label});
      of_containers.add(labels, each, pod.measured);
      starts.add(labels, in_seconds(std::max<timestamp>(each.started, 0)));
    }
  }
  return cat(of_containers.text(), starts.text(), of_node.text(), of_pods.text());
}

std::string cadvisor_metrics(const links::node_usage& usage) {
  usage_series of_containers("container");
  metrics::family_writer starts(container_start_time, metrics::type::gauge);
  for (const auto& pod : usage.pods) {
    for (const auto& each : pod.containers) {
      // The usual queries tell a container's series from a pod's by the image.
      const auto labels = metrics::format_labels({{"container", each.name},
                                                  {"image", pod.images.at(each.name)},
                                                  {"namespace", pod.namespace_name},
                                                  {"pod", pod.name}});
      of_containers.add(labels, each, pod.measured);
      starts.add(labels, in_seconds(std::max<timestamp>(each.started, 0)));
    }
  }
  return of_containers.text() + starts.text();
}

std::string stats_summary(const links::node_usage& usage, const std::string& node) {
  json::object summary;
  summary["node"] = stats_of(usage.total, usage.measured);
  summary["node"].get_object()["nodeName"] = node;
  auto& pods = summary["pods"].emplace_array();
  for (const auto& pod : usage.pods) {
    auto item = stats_of(pod.total(), pod.measured);
    item["podRef"] = json::object{{"name", pod.name}, {"namespace", pod.namespace_name}, {"uid", pod.uid}};
    auto& containers = item["containers"].emplace_array();
    for (const auto& each : pod.containers)
      containers.emplace_back(stats_of(each, pod.measured)).get_object()["name"] = each.name;
    pods.emplace_back(std::move(item));
  }
  return to_text(summary);
}

}  // namespace interlink::kubelet
