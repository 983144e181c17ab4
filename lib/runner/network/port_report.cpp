#include "runner/network/port_report.hpp"

namespace interlink::runner {
namespace {

constexpr duration port_report_period = 1s;

/// The probes' own ports, and for redirects the first few that the pod declares.
std::set<std::uint16_t> ports_to_report(const plan::pod_plan& plan) {
  // A snapshot has to fit into a job attribute.
  constexpr std::size_t max_declared_ports = 16;
  std::set<std::uint16_t> ports;
  for (const auto& each : plan.ports) {
    if (!each.udp && ports.size() < max_declared_ports) ports.insert(each.number);
  }
  for (const auto& each : plan.containers) {
    if (!plan::daemon_may_probe(plan, each)) continue;
    for (const auto* check : {&each.probes.startup, &each.probes.readiness, &each.probes.liveness}) {
      if (*check) ports.insert((*check)->action.port);
    }
  }
  return ports;
}

}  // namespace

port_report::port_report(const plan::pod_plan& plan, pod_network& network, std::function<void()> on_change)
    : ports_(ports_to_report(plan)), network_(&network), on_change_(std::move(on_change)) {}

void port_report::start() {
  auto* const gateway = network_->gateway();
  if (!holders_ && gateway != nullptr) ports_changed_ = gateway->on_ports_changed([this] { update(); });
  if (!holders_ && gateway == nullptr) tasks_.supervise("the report of ports", [this] { return poll(); });
  update();
}

task<> port_report::poll() {
  for (;;) {
    co_await io::sleep_for(port_report_period);
    update();
  }
}

void port_report::update() {
  const auto present = network_->holders_of(ports_);
  if (std::exchange(holders_, present) != present) on_change_();
}

}  // namespace interlink::runner
