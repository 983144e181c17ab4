#include "runner/forward.hpp"

#include <filesystem>

#include "link/bridge.hpp"
#include "os/system.hpp"

namespace interlink::runner {
namespace {

constexpr duration connect_limit = 10s;
constexpr std::size_t largest_socket_table = 256 << 20;

/// Those of `inodes` that no process of the pod holds.
strings foreign_among(strings inodes) {
  for (const int pid : os::descendants()) {
    const auto folder = cat("/proc/", pid, "/fd/");
    for (const auto& name : os::list_folder(folder)) {
      std::error_code gone;
      const auto target = std::filesystem::read_symlink(folder + name, gone).string();
      std::erase_if(inodes, [&](const std::string& inode) { return target == cat("socket:[", inode, "]"); });
      if (inodes.empty()) return inodes;
    }
  }
  return inodes;
}

strings present_listeners(std::uint16_t port) {
  strings inodes;
  for (const auto* table : {"/proc/self/net/tcp", "/proc/self/net/tcp6"}) {
    const auto found = listeners_on(port, os::read_file(table, largest_socket_table).value_or(""));
    inodes.insert(inodes.end(), found.begin(), found.end());
  }
  return inodes;
}

task<result<os::stream>> connect_to_loopback(std::uint16_t port, int network) {
  auto socket = co_await os::stream::connect("127.0.0.1", port, steady_now() + connect_limit, network);
  if (!socket) {
    const auto other = co_await os::stream::connect("::1", port, steady_now() + connect_limit, network);
    if (other) socket = other;
  }
  if (!socket) co_return fail(cat("cannot connect to the pod's port ", port, ": ", socket.error().message));
  socket->close_at(instant::max());
  co_return socket;
}

/// On the machine's network, the port may be the machine's own or another job's.
task<result<os::stream>> connect_if_the_pods(std::uint16_t port) {
  const auto refused = fail(cat("no process of the pod listens on port ", port));
  const auto listeners = present_listeners(port);
  if (listeners.empty() || !foreign_among(listeners).empty()) co_return refused;
  auto socket = co_await connect_to_loopback(port, -1);
  if (socket && present_listeners(port) != listeners) co_return refused;
  co_return socket;
}

}  // namespace

strings listeners_on(std::uint16_t port, std::string_view table) {
  constexpr std::size_t address_column = 1;
  constexpr std::size_t state_column = 3;
  constexpr std::size_t inode_column = 9;
  constexpr std::string_view listening = "0A";
  strings inodes;
  while (!table.empty()) {
    const auto columns = split(take_until(table, '\n'), " ");
    if (columns.size() <= inode_column || columns[state_column] != listening) continue;
    std::string_view address = columns[address_column];
    take_until(address, ':');
    if (to_number<std::uint16_t>(address, 16) == port) inodes.push_back(columns[inode_column]);
  }
  return inodes;
}

task<link::outcome> run_forward(std::uint16_t port, int network, link::stream_ptr peer) {
  auto connecting = network >= 0 ? connect_to_loopback(port, network) : connect_if_the_pods(port);
  const auto socket = co_await std::move(connecting);
  if (!socket) co_return link::outcome{.problem = socket.error().message};
  co_await link::bridge(*socket, peer, link::lane::output);
  co_return link::outcome{};
}

}  // namespace interlink::runner
