#pragma once

#include <functional>
#include <memory>

#include "common/io/cancel_scope.hpp"
#include "common/probe/gate.hpp"

namespace interlink::probe {

/// Runs one container's probes on the event loop, until it is destroyed. That cancels the checks that are under way,
/// and nothing is called back afterwards.
class prober {
 public:
  /// What the prober needs of whoever runs the container. A callback may destroy the prober.
  struct host {
    /// One attempt, which ends by the deadline.
    std::function<task<outcome>(k8s::handler, instant deadline)> check;
    /// The verdicts have changed.
    std::function<void(const journal::probe_results&)> on_change;
    /// A startup or liveness probe has reached its failure threshold, so the container must be killed.
    std::function<void(k8s::probe_kind, const outcome&)> on_fatal;
    /// If set, each attempt is counted there. It must outlive the prober.
    attempt_counts* counts = nullptr;
  };

  prober(gate rules, host callbacks);
  prober(const prober&) = delete;
  prober& operator=(const prober&) = delete;
  ~prober();

  /// The container is being stopped: only readiness goes on.
  void wind_down();

 private:
  struct state;
  static task<> run_worker(std::shared_ptr<state> self, k8s::probe_kind kind, k8s::probe spec);
  std::shared_ptr<state> state_;  // shared with the workers, which unwind after the prober has gone
  io::cancel_scope workers_;
};

}  // namespace interlink::probe
