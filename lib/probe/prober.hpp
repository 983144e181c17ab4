#pragma once

#include <functional>
#include <memory>

#include "os/loop.hpp"
#include "probe/gate.hpp"

namespace interlink::probe {

/// Runs one container's probes on the event loop, until it is destroyed. After that nothing is called back.
class prober {
 public:
  struct host {
    /// One attempt, which ends by the deadline.
    std::function<task<outcome>(kube::handler, instant deadline)> check;
    std::function<void(const journal::verdicts&)> on_change;
    std::function<void(kube::probe_kind, const outcome&)> on_fatal;
  };

  prober(gate rules, host callbacks);
  prober(const prober&) = delete;
  prober& operator=(const prober&) = delete;
  ~prober();

  /// The container is being stopped: only readiness goes on.
  void wind_down();

 private:
  struct state;
  static task<> run_worker(std::shared_ptr<state> self, kube::probe_kind kind, kube::probe spec);
  std::shared_ptr<state> state_;
};

}  // namespace interlink::probe
