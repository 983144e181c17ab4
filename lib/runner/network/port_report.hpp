#pragma once

#include "common/plan/plan.hpp"
#include "runner/network/listeners.hpp"

namespace interlink::runner {

/// Keeps track of who holds the ports that the daemon probes, since the daemon cannot see the machine's sockets.
/// It lives as long as the loop runs.
class port_report {
 public:
  port_report(const plan::pod_plan& plan, std::function<void()> on_change);

  /// Looks now, and from then on each second.
  void start();
  /// Nothing before `start`.
  [[nodiscard]] const std::optional<journal::port_holders>& holders() const { return holders_; }

 private:
  task<> poll();
  void look();

  std::set<std::uint16_t> ports_;
  std::function<void()> on_change_;
  pod_listeners listeners_;
  std::optional<journal::port_holders> holders_;
};

}  // namespace interlink::runner
