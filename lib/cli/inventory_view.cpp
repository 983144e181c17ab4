#include "cli/inventory_view.hpp"

#include "cli/terminal.hpp"
#include "daemon/planner/hardware.hpp"

namespace interlink::cli {
namespace {

/// FREE/TOTAL, or nothing where there is none.
std::string free_of_total(const field& source, std::string_view unit = {}) {
  const auto total = source["total"].number(0, 0, INT64_MAX);
  if (total == 0) return {};
  return cat(source["free"] ? cat(source["free"].number(0, 0, INT64_MAX)) : "?", "/", total, unit);
}

strings inventory_row(const std::string& name, const field& source, const field& devices) {
  strings models;
  for (const auto& each : source["gpuModels"].items()) {
    const auto memory = each["memoryMiB"].number(0, 0, INT64_MAX);
    const auto description = cat(each["vendor"].text(), " ", each["model"].text(), " ", each["interface"].text(),
                                 memory > 0 ? cat(" ", memory, "Mi") : "");
    models.push_back(join(split(description, " "), " "));
  }
  const auto network = source["interconnect"];
  strings interconnect{network["fabric"].text(), join(network["families"].texts(), ",")};
  for (const auto& [resource, counts] : devices.members()) {
    if (resource.starts_with(plan::interconnect_prefix))
      interconnect.push_back(cat(resource, "=", free_of_total(counts)));
  }
  std::erase(interconnect, "");
  return {name,
          free_of_total(source["cpu"]),
          free_of_total(source["memoryMiB"], "Mi"),
          free_of_total(source["diskMiB"], "Mi"),
          free_of_total(source["gpu"]),
          join(models, ", "),
          join(source["storageClasses"].texts(), ","),
          join(interconnect, " ")};
}

}  // namespace

result<std::string> inventory_table(const json::value& inventory) {
  return try_parse([&] {
    const field root(inventory, "");
    const auto nodes = root["nodes"];
    if (!nodes || !nodes.value().is_array()) nodes.refuse("is missing from the daemon's answer");
    std::vector<strings> rows{{"MACHINE", "CPU", "MEMORY", "DISK", "GPU", "GPU MODEL", "STORAGE", "INTERCONNECT"}};
    for (const auto& item : nodes.value().get_array()) {
      const field machine(item, "nodes[]");
      rows.push_back(inventory_row(machine["name"].text(), machine, machine["interconnect"]["resources"]));
    }
    rows.push_back(inventory_row("(free/total)", root["cluster"], root["cluster"]["accelerators"]));
    const auto warning = root["warning"].text();
    return table(rows) + (warning.empty() ? "" : cat("These figures are out of date: ", one_line(warning), "\n"));
  });
}

}  // namespace interlink::cli
