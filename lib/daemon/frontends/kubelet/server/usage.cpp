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

/// cAdvisor's families for a container's writable layer.
class layer_series {
 public:
  void add(std::string_view labels, const link::disk_usage& layer, timestamp measured) {
    free_inodes_.add(labels, layer.free_inodes, measured);
    inodes_.add(labels, layer.inodes, measured);
    limit_.add(labels, layer.capacity_bytes, measured);
    usage_.add(labels, layer.used_bytes, measured);
  }

  [[nodiscard]] std::string text() const {
    return cat(free_inodes_.text(), inodes_.text(), limit_.text(), usage_.text());
  }

 private:
  static constexpr auto gauge = metrics::type::gauge;
  metrics::family_writer free_inodes_{{"container_fs_inodes_free", "Free inodes of the layer's file system."}, gauge};
  metrics::family_writer inodes_{{"container_fs_inodes_total", "Inodes of the layer's file system."}, gauge};
  metrics::family_writer limit_{{"container_fs_limit_bytes", "Size of the layer's file system."}, gauge};
  metrics::family_writer usage_{{"container_fs_usage_bytes", "Disk that the writable layer takes."}, gauge};
};

/// The kubelet's FsStats.
json::object fs_stats_of(const link::disk_usage& disk) {
  return {{"time", format_time(disk.measured)},   {"availableBytes", disk.available_bytes},
          {"capacityBytes", disk.capacity_bytes}, {"usedBytes", disk.used_bytes},
          {"inodesFree", disk.free_inodes},       {"inodes", disk.inodes},
          {"inodesUsed", disk.used_inodes}};
}

/// The layers, the logs and the volumes on disk, which share a file system. Nothing while a layer has no figures.
std::optional<link::disk_usage> ephemeral_storage_of(const links::pod_usage& pod) {
  std::optional<link::disk_usage> sum;
  std::uint64_t bytes = 0;
  std::uint64_t inodes = 0;
  for (const auto& each : pod.containers) {
    if (!each.rootfs) return std::nullopt;
    sum = each.rootfs;
    bytes += each.rootfs->used_bytes + each.log_bytes;
    inodes += each.rootfs->used_inodes;
  }
  if (!sum) return std::nullopt;
  for (const auto& each : pod.volumes) {
    if (each.in_memory) continue;
    bytes += each.used_bytes;
    inodes += each.used_inodes;
  }
  sum->used_bytes = bytes;
  sum->used_inodes = inodes;
  return sum;
}

json::object stats_of(const link::container_usage& used, timestamp measured) {
  const auto time = format_time(measured);
  const json::object cpu{
      {"time", time}, {"usageNanoCores", used.cpu_nanocores}, {"usageCoreNanoSeconds", used.cpu_nanoseconds}};
  const json::object memory{{"time", time}, {"usageBytes", used.memory_bytes}, {"workingSetBytes", used.memory_bytes}};
  return {{"startTime", format_time(std::max<timestamp>(used.started, 0))}, {"cpu", cpu}, {"memory", memory}};
}

json::object container_stats_of(const link::container_usage& used, timestamp measured) {
  auto stats = stats_of(used, measured);
  stats["name"] = used.name;
  if (!used.rootfs) return stats;
  stats["rootfs"] = fs_stats_of(*used.rootfs);
  stats["logs"] = json::object{{"time", format_time(measured)}, {"usedBytes", used.log_bytes}};
  return stats;
}

json::object pod_stats_of(const links::pod_usage& pod) {
  auto stats = stats_of(pod.total(), pod.measured);
  stats["podRef"] = json::object{{"name", pod.name}, {"namespace", pod.namespace_name}, {"uid", pod.uid}};
  json::array containers;
  for (const auto& each : pod.containers) containers.emplace_back(container_stats_of(each, pod.measured));
  stats["containers"] = std::move(containers);
  json::array volumes;
  for (const auto& each : pod.volumes) volumes.emplace_back(fs_stats_of(each)).get_object()["name"] = each.name;
  if (!volumes.empty()) stats["volume"] = std::move(volumes);
  if (const auto storage = ephemeral_storage_of(pod)) stats["ephemeral-storage"] = fs_stats_of(*storage);
  return stats;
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
  layer_series of_layers;
  metrics::family_writer starts(container_start_time, metrics::type::gauge);
  for (const auto& pod : usage.pods) {
    for (const auto& each : pod.containers) {
      // The usual queries tell a container's series from a pod's by the image.
      const auto labels = metrics::format_labels({{"container", each.name},
                                                  {"image", pod.images.at(each.name)},
                                                  {"namespace", pod.namespace_name},
                                                  {"pod", pod.name}});
      of_containers.add(labels, each, pod.measured);
      if (each.rootfs) of_layers.add(labels, *each.rootfs, pod.measured);
      starts.add(labels, in_seconds(std::max<timestamp>(each.started, 0)));
    }
  }
  return cat(of_containers.text(), of_layers.text(), starts.text());
}

std::string probe_metrics(const std::vector<links::probe_series>& probed) {
  constexpr std::array result_names{"successful", "failed", "unknown"};  // by grade
  metrics::family_writer total({"prober_probe_total", "Attempts of a container's probe, by result."},
                               metrics::type::counter);
  for (const auto& each : probed) {
    for (const auto& [key, count] : each.attempts) {
      const auto labels = metrics::format_labels({{"container", each.container},
                                                  {"namespace", each.namespace_name},
                                                  {"pod", each.pod},
                                                  {"pod_uid", each.uid},
                                                  {"probe_type", probe::probe_type_of(key.first)},
                                                  {"result", result_names.at(std::to_underlying(key.second))}});
      total.add(labels, count);
    }
  }
  return total.text();
}

std::string stats_summary(const links::node_usage& usage, const std::string& node) {
  json::object summary;
  summary["node"] = stats_of(usage.total, usage.measured);
  summary["node"].get_object()["nodeName"] = node;
  auto& pods = summary["pods"].emplace_array();
  for (const auto& pod : usage.pods) pods.emplace_back(pod_stats_of(pod));
  return to_text(summary);
}

}  // namespace interlink::kubelet
