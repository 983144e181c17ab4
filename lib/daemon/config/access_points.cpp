#include <algorithm>

#include "daemon/config/names.hpp"
#include "daemon/config/sections.hpp"

namespace interlink::config {
namespace {

constexpr std::size_t max_access_points = 64;

/// It becomes an argument of HTCondor's tools.
std::string read_daemon_name(const entry& source) {
  auto name = source.line();
  if (name.starts_with('-') || name.contains(' ')) source.refuse(cat(quote(name), " is not a name or an address"));
  return name;
}

access_point read_access_point(const entry& source) {
  access_point read{.name = source["Name"].required_line(),
                    .collector = read_daemon_name(source["Collector"]),
                    .schedd = read_daemon_name(source["Schedd"]),
                    .token_file = source["TokenFile"].line(),
                    .max_jobs = source["MaxJobs"].number(0, 0, INT32_MAX)};
  if (!is_label_value(read.name)) source["Name"].refuse("may hold only up to 63 letters, digits, '-', '_' and '.'");
  if (read.collector.empty() != read.schedd.empty())
    source.refuse("needs both Collector and Schedd, or neither for the schedd that the flags name");
  for (const auto& item : source["Namespaces"].items()) {
    const auto& name = read.namespaces.emplace_back(item.line());
    if (!is_dns_name(name)) item.refuse(cat(quote(name), " is not the name of a namespace"));
  }
  return read;
}

}  // namespace

void read_access_points(const entry& root, settings& config) {
  std::vector<access_point> all;
  for (const auto& item : root["AccessPoints"].items()) {
    auto read = read_access_point(item);
    if (std::ranges::contains(all, read.name, &access_point::name))
      item["Name"].refuse(cat(quote(read.name), " is used twice"));
    all.push_back(std::move(read));
  }
  if (all.size() > max_access_points) root["AccessPoints"].refuse(cat("may have ", max_access_points, " entries"));
  if (!all.empty()) config.access_points = std::move(all);
}

}  // namespace interlink::config
