#pragma once

#include <set>

#include "common/journal/state.hpp"
#include "common/probe/checks.hpp"

/// On the machine's network, a port may be the machine's own or another job's. This tells the pod's from theirs.
namespace interlink::runner {

/// A TCP socket that listens.
struct listener {
  std::uint16_t port = 0;
  std::string inode;
  std::uint32_t user = 0;
  bool operator==(const listener&) const = default;
};

/// From the text of /proc/net/tcp or tcp6.
std::vector<listener> read_listeners(std::string_view table);
/// Those on this process's network.
std::vector<listener> current_listeners();

enum class port_holder : std::uint8_t {
  nobody,
  pod,
  others,    // at least one of the port's listeners is not the pod's
  job_user,  // the job's user, and the pod has a process whose descriptors cannot be read, so it may be that one
};

/// The pod's processes are those below this one.
class pod_listeners {
 public:
  /// `all` comes from `current_listeners`.
  port_holder holder_of(std::uint16_t port, const std::vector<listener>& all);
  /// For the daemon's probes.
  journal::port_holders holders_of(const std::set<std::uint16_t>& ports);
  /// A `probe::listener_check`. A host that is not this machine is the pod's own choice, as under a kubelet.
  task<std::optional<probe::outcome>> check(std::string host, std::uint16_t port, instant deadline);

 private:
  /// Returns whether every process could be looked into.
  bool find_own_sockets(const std::vector<listener>& all);

  std::set<std::string> own_inodes_;  // of listeners; it spares most looks through /proc
};

}  // namespace interlink::runner
