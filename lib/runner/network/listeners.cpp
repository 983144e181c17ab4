#include "runner/network/listeners.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "common/io/connect.hpp"
#include "common/io/system.hpp"

namespace interlink::runner {
namespace {

constexpr std::size_t max_socket_table_bytes = 256 << 20;

bool is_this_machine(const std::string& address) {
  const bool is_loopback = address.starts_with("127.") || address.starts_with("::ffff:127.") || address == "::1";
  const bool is_wildcard = address == "0.0.0.0" || address == "::";
  return is_loopback || is_wildcard || std::ranges::contains(io::own_addresses(), address);
}

/// A process that is ending has no command line, and its directory in /proc has gone to root.
bool is_ending(int pid) { return io::read_file(cat("/proc/", pid, "/cmdline")).value_or("").empty(); }

}  // namespace

std::vector<listener> read_listeners(std::string_view table) {
  constexpr std::size_t address_column = 1;
  constexpr std::size_t state_column = 3;
  constexpr std::size_t user_column = 7;
  constexpr std::size_t inode_column = 9;
  constexpr std::string_view listening = "0A";
  std::vector<listener> found;
  while (!table.empty()) {
    const auto columns = split(take_until(table, '\n'), " ");
    if (columns.size() <= inode_column || columns[state_column] != listening) continue;
    std::string_view address = columns[address_column];
    take_until(address, ':');
    const auto port = to_number<std::uint16_t>(address, 16);
    const auto user = to_number<std::uint32_t>(columns[user_column]);
    if (port && user) found.push_back({*port, columns[inode_column], *user});
  }
  return found;
}

std::vector<listener> current_listeners() {
  std::string tables;
  for (const auto* path : {"/proc/self/net/tcp", "/proc/self/net/tcp6"})
    tables += io::read_file(path, max_socket_table_bytes).value_or("");
  return read_listeners(tables);
}

bool pod_listeners::find_own_sockets(const std::vector<listener>& all) {
  std::set<std::string> held;
  bool has_seen_all = true;
  for (const int pid : io::descendants()) {
    const auto directory = cat("/proc/", pid, "/fd/");
    const auto names = io::read_directory(directory);
    if (!names && !is_ending(pid)) has_seen_all = false;
    for (const auto& name : names.value_or(strings{})) {
      std::error_code gone;
      held.insert(std::filesystem::read_symlink(directory + name, gone).string());
    }
  }
  own_inodes_.clear();
  for (const auto& each : all) {
    if (held.contains(cat("socket:[", each.inode, "]"))) own_inodes_.insert(each.inode);
  }
  return has_seen_all;
}

port_holder pod_listeners::holder_of(std::uint16_t port, const std::vector<listener>& all) {
  if (!std::ranges::contains(all, port, &listener::port)) return port_holder::nobody;
  const auto is_foreign = [&](const listener& each) { return each.port == port && !own_inodes_.contains(each.inode); };
  if (std::ranges::none_of(all, is_foreign)) return port_holder::pod;
  const bool has_seen_all = find_own_sockets(all);
  if (std::ranges::none_of(all, is_foreign)) return port_holder::pod;
  const auto is_another_users = [&](const listener& each) { return is_foreign(each) && each.user != geteuid(); };
  if (has_seen_all || std::ranges::any_of(all, is_another_users)) return port_holder::others;
  return port_holder::job_user;
}

journal::port_holders pod_listeners::holders_of(const std::set<std::uint16_t>& ports) {
  const auto all = current_listeners();
  journal::port_holders found;
  for (const auto port : ports) {
    switch (holder_of(port, all)) {
      case port_holder::nobody: found.nobody.push_back(port); break;
      case port_holder::others: found.others.push_back(port); break;
      case port_holder::pod:
      case port_holder::job_user: found.pod.push_back(port);
    }
  }
  return found;
}

task<std::optional<probe::outcome>> pod_listeners::check(std::string host, std::uint16_t port, instant deadline) {
  const auto addresses = co_await io::resolve(host, deadline);
  if (!addresses) co_return probe::connection_failure(host, port, addresses.error().message);
  if (std::ranges::none_of(*addresses, is_this_machine)) co_return std::nullopt;
  const auto holder = holder_of(port, current_listeners());
  if (holder == port_holder::nobody) co_return probe::connection_failure(host, port, "Connection refused");
  if (holder == port_holder::others) co_return probe::foreign_listener(port);
  co_return std::nullopt;
}

}  // namespace interlink::runner
