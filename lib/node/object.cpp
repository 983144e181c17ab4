#include "node/object.hpp"

namespace interlink::node {
namespace {

constexpr std::uint64_t one_mebibyte = kube::mebibyte;

std::string describe_space(const disk_space& space) {
  const auto inodes = space.inodes > 0 ? cat(" and ", space.free_inodes, " inodes") : "";
  return cat("the data folder has ", space.free_bytes / one_mebibyte, "Mi", inodes, " free");
}

json::object capacity_json(figures known, const config::quota_settings& quota) {
  if (known.cpu.empty()) known.cpu = "10000";
  if (known.memory.empty()) known.memory = "4Ti";
  if (known.pods.empty()) known.pods = "5000";
  known = within_quota(std::move(known), quota);
  json::object amounts{{"cpu", known.cpu}, {"memory", known.memory}, {"pods", known.pods}};
  for (const auto& [resource, count] : known.accelerators) amounts[resource] = count;
  return amounts;
}

json::object labels_json(const config::node_settings& node, const std::string& name) {
  json::object labels{{"kubernetes.io/os", "linux"},
                      {"beta.kubernetes.io/os", "linux"},
                      {"alpha.service-controller.kubernetes.io/exclude-balancer", "true"},
                      {"node.kubernetes.io/exclude-from-external-load-balancers", "true"}};
  if (name.size() <= 63) labels["kubernetes.io/hostname"] = name;
  for (const auto& [key, value] : node.labels) labels[key] = value;
  return labels;
}

json::object condition_json(const condition& given) {
  json::object item{{"type", given.type},
                    {"status", "Unknown"},
                    {"reason", given.last.reason},
                    {"message", one_line(given.last.message)}};
  if (given.last.holds) item["status"] = *given.last.holds ? "True" : "False";
  if (given.heartbeat > 0) item["lastHeartbeatTime"] = format_time(given.heartbeat);
  if (given.transition > 0) item["lastTransitionTime"] = format_time(given.transition);
  return item;
}

}  // namespace

void condition::observe(finding found, timestamp now) {
  if (transition == 0 || found.holds != last.holds) transition = now;
  heartbeat = now;
  last = std::move(found);
}

finding memory_pressure(std::string_view meminfo) {
  constexpr std::int64_t kubelet_threshold_mib = 100;
  while (!meminfo.empty()) {
    const auto words = split(take_until(meminfo, '\n'), " ");
    const auto kibibytes = words.size() > 1 && words[0] == "MemAvailable:" ? to_number(words[1]) : std::nullopt;
    if (!kibibytes) continue;
    const bool low = *kibibytes / 1024 < kubelet_threshold_mib;
    return {low, low ? "InsufficientMemory" : "SufficientMemory",
            cat("the daemon's machine has ", *kibibytes / 1024, "Mi of memory available")};
  }
  return {std::nullopt, "NotMeasured", "/proc/meminfo does not give the available memory"};
}

finding disk_pressure(const result<disk_space>& space) {
  if (!space) return {std::nullopt, "NotMeasured", space.error().message};
  // A share alone would cry wolf on a large file system, and an amount alone on a small one.
  const bool low = (space->free_bytes < space->bytes / 10 && space->free_bytes < 1024 * one_mebibyte) ||
                   (space->free_inodes < space->inodes / 20 && space->free_inodes < 100'000);
  return {low, low ? "DataFolderLow" : "NoDiskPressure", describe_space(*space)};
}

finding out_of_disk(const result<disk_space>& space) {
  if (!space) return {std::nullopt, "NotMeasured", space.error().message};
  const bool full =
      (space->bytes > 0 && space->free_bytes < one_mebibyte) || (space->inodes > 0 && space->free_inodes < 16);
  return {full, full ? "DataFolderFull" : "SufficientDisk", describe_space(*space)};
}

std::string internal_address(const config::settings& site, const strings& own_addresses) {
  if (!site.node.internal_ip.empty()) return site.node.internal_ip;
  const auto reachable = [](const std::string& address) {
    return !address.starts_with("127.") && address != "::1" && address != "0.0.0.0" && address != "::";
  };
  if (reachable(site.address)) return site.address;
  for (const auto& address : own_addresses) {
    if (reachable(address)) return address;
  }
  return "127.0.0.1";
}

std::string node_object(const config::settings& site, const report& content, const std::string& address,
                        std::span<const condition> conditions) {
  const auto name = site.node.name.empty() ? "htcondor" : site.node.name;
  json::object status;
  status["capacity"] = capacity_json(content.resources, site.capacity.quota);
  status["allocatable"] = capacity_json(content.resources, site.capacity.quota);
  auto& listed_conditions = status["conditions"].emplace_array();
  for (const auto& each : conditions) listed_conditions.emplace_back(condition_json(each));
  status["addresses"].emplace_array().emplace_back(json::object{{"type", "InternalIP"}, {"address", address}});
  status["daemonEndpoints"].emplace_object()["kubeletEndpoint"].emplace_object()["Port"] = site.node.kubelet_port;
  status["nodeInfo"].emplace_object()["operatingSystem"] = "linux";

  json::object object{{"apiVersion", "v1"}, {"kind", "Node"}};
  object["metadata"] = json::object{{"name", name}, {"labels", labels_json(site.node, name)}};
  auto& spec = object["spec"].emplace_object();
  if (content.taints && !content.taints->empty()) spec["taints"] = taints_json(*content.taints);
  object["status"] = std::move(status);
  return to_text(object);
}

}  // namespace interlink::node
