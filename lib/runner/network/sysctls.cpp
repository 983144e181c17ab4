#include "runner/network/sysctls.hpp"

#include "runner/gateway/namespaces.hpp"

namespace interlink::runner {
namespace {

constexpr std::string_view ping_group_range = "net.ipv4.ping_group_range";

result<> set_sysctl(const std::string& name, std::string value) {
  if (name == ping_group_range) value = within_mapped_groups(value, io::read_file("/proc/self/gid_map").value_or(""));
  const auto written = gateway::write_sysctl("/proc/sys/" + replace_all(name, ".", "/"), value);
  if (!written)
    return fail(cat("the sysctl ", name, " cannot be set to ", quote(value), ": ", written.error().message));
  return {};
}

}  // namespace

std::string within_mapped_groups(std::string_view range, std::string_view gid_map) {
  std::uint64_t highest_mapped = 0;
  for (const auto& line : split(gid_map, "\n")) {
    const auto columns = split(line, " ");
    if (columns.size() != 3) continue;
    const auto first = to_number<std::uint64_t>(columns[0]).value_or(0);
    const auto count = to_number<std::uint64_t>(columns[2]).value_or(1);
    highest_mapped = std::max(highest_mapped, first + count - 1);
  }
  const auto bounds = split(range, " \t");
  const auto high = bounds.size() == 2 ? to_number<std::uint64_t>(bounds[1]) : std::nullopt;
  if (!high || *high <= highest_mapped) return std::string(range);
  // Without subordinate ids, every group of the pod's is the job's own.
  const auto low = std::min(to_number<std::uint64_t>(bounds[0]).value_or(0), highest_mapped);
  return cat(low, " ", highest_mapped);
}

result<> apply_sysctls(const string_map& sysctls, const io::file& network) {
  for (const auto& [name, value] : sysctls) {
    const auto set = [&] { return set_sysctl(name, value); };
    if (auto done = name.starts_with("net.") ? gateway::run_in_network(network, set) : set(); !done) return done;
  }
  return {};
}

void apply_default_sysctls(const io::file& network) {
  (void)apply_sysctls({{"net.ipv4.ip_unprivileged_port_start", "0"}, {std::string(ping_group_range), "0 2147483647"}},
                      network);
}

}  // namespace interlink::runner
