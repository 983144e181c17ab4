#pragma once

#include "common/io/task_group.hpp"
#include "common/plan/plan.hpp"
#include "runner/network/pod_network.hpp"

namespace interlink::runner {

/// Keeps track of who holds the ports that the daemon probes, since the daemon cannot see the machine's sockets.
class port_report {
 public:
  port_report(const plan::pod_plan& plan, pod_network& network, std::function<void()> on_change);

  /// Checks now, and from then on at each change that a gateway tells of, or else each second.
  void start();
  task<> stop_tasks() { return tasks_.cancel_and_join(); }
  /// Nothing before `start`.
  [[nodiscard]] const std::optional<journal::port_holders>& holders() const { return holders_; }

 private:
  task<> poll();
  void update();

  std::set<std::uint16_t> ports_;
  pod_network* network_;
  std::function<void()> on_change_;
  std::optional<journal::port_holders> holders_;
  subscription ports_changed_;
  io::task_group tasks_;
};

}  // namespace interlink::runner
