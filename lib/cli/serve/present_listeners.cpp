#include "cli/serve/present_listeners.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>

#include <filesystem>

#include "common/io/child.hpp"

namespace interlink::daemon {
namespace {

constexpr std::size_t max_socket_table_bytes = 256 << 20;

/// A daemon that starts at this moment waits for the lock.
bool is_locked(const std::string& path) {
  const auto file = io::open(path, O_RDONLY);
  return file && flock(file->get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

/// Paths, and names such as socket:[INODE].
std::set<std::string> open_files_of(const std::string& process) {
  std::set<std::string> targets;
  for (const auto& number : io::list_directory(process + "/fd")) {
    std::error_code closed;
    targets.insert(std::filesystem::read_symlink(cat(process, "/fd/", number), closed).string());
  }
  return targets;
}

std::set<int> listening_ports_of(const std::string& process, const std::set<std::string>& open_files) {
  // The columns of proc_net(5), once an address and its port count as two.
  constexpr std::size_t port_column = 2;
  constexpr std::size_t state_column = 5;
  constexpr std::size_t inode_column = 13;
  constexpr std::string_view listening = "0A";
  std::set<int> ports;
  for (const auto* table : {"/net/tcp", "/net/tcp6"}) {
    for (const auto& row : split(io::read_file(process + table, max_socket_table_bytes).value_or(""), "\n")) {
      const auto cells = split(row, " :");
      if (cells.size() <= inode_column || cells[state_column] != listening) continue;
      if (open_files.contains(cat("socket:[", cells[inode_column], "]")))
        ports.insert(to_number<int>(cells[port_column], 16).value_or(0));
    }
  }
  return ports;
}

std::optional<io::socket_address> parse_listen_address(std::string_view text) {
  if (text.starts_with('/')) return io::socket_address{.family = AF_UNIX, .host = std::string(text)};
  const auto colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const auto port = to_number<std::uint16_t>(text.substr(colon + 1));
  if (!port) return std::nullopt;
  return io::tcp_address(join(split(text.substr(0, colon), "[]"), ""), *port);
}

}  // namespace

std::optional<running_daemon> find_running_daemon(const std::string& data_directory) {
  const auto lock = io::real_path(data_directory + "/lock");
  if (!lock || !is_locked(*lock)) return std::nullopt;
  running_daemon found;
  for (const auto& name : io::list_directory("/proc")) {
    if (!to_number(name)) continue;
    const auto open_files = open_files_of("/proc/" + name);
    if (!open_files.contains(*lock)) continue;
    if (!found.ports) found.ports.emplace();
    found.ports->merge(listening_ports_of("/proc/" + name, open_files));
  }
  return found;
}

std::vector<io::socket_address> parse_socket_unit(std::string_view properties) {
  constexpr std::string_view stream = " (Stream)";
  const auto lines = split(properties, "\n");
  std::vector<io::socket_address> addresses;
  if (!std::ranges::contains(lines, "ActiveState=active")) return addresses;
  for (std::string_view line : lines) {
    if (take_until(line, '=') != "Listen" || !line.ends_with(stream)) continue;
    line.remove_suffix(stream.size());
    if (auto address = parse_listen_address(line)) addresses.push_back(std::move(*address));
  }
  return addresses;
}

task<std::string> show_unit(std::string unit, std::string properties) {
  const io::command query{.arguments = {"systemctl", "show", "--property=" + properties, std::move(unit)}};
  const io::run_options options{.limit = 10s};
  auto outcome = co_await io::run_command(query, options);
  co_return std::move(outcome.output);
}

std::vector<io::socket_address> list_socket_unit() {
  return parse_socket_unit(io::run(show_unit("interlink-htcondor.socket", "ActiveState,Listen")));
}

}  // namespace interlink::daemon
