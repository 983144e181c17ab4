#pragma once

#include <set>

#include "common/io/loop.hpp"
#include "common/io/sockets.hpp"

/// Who has the daemon's listeners already. Nothing here connects to one, which would have systemd start the service.
namespace interlink::daemon {

/// The process that has the lock of a data directory.
struct running_daemon {
  std::optional<std::set<int>> ports;  // on which it listens; nothing if /proc does not show it to this user

  [[nodiscard]] bool may_listen_on(int port) const { return !ports || ports->contains(port); }
};

std::optional<running_daemon> find_running_daemon(const std::string& data_directory);

/// What `systemctl show` prints of those properties; empty without systemd.
task<std::string> show_unit(std::string unit, std::string properties);

/// The addresses in the output of `systemctl show` for a socket unit; none unless it is active.
std::vector<io::socket_address> parse_socket_unit(std::string_view properties);
/// Those of interlink-htcondor.socket; none without systemd. It runs the loop itself.
std::vector<io::socket_address> list_socket_unit();

}  // namespace interlink::daemon
