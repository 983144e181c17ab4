#include "common/probe/prober.hpp"

#include "common/util/metrics.hpp"

namespace interlink::probe {
namespace {

/// As in the kubelet, a check that could not be made is repeated at once.
constexpr int tries_on_error = 3;

void count_attempt(k8s::probe_kind kind, grade result) {
  static constexpr metrics::family results{"interlink_probe_results_total",
                                           "Attempts of the probes that the daemon runs."};
  constexpr std::array grade_names{"success", "failure", "error"};
  const auto* const grade_name = grade_names.at(std::to_underlying(result));
  const auto labels = metrics::format_labels({{"probe", k8s::name_of(kind)}, {"result", grade_name}});
  ++metrics::counter(results, labels);
}

/// An exception is a check that could not be made, and does not end the worker.
task<outcome> attempt_check(const prober::host* callbacks, k8s::handler action, instant deadline) {
  try {
    co_return co_await callbacks->check(std::move(action), deadline);
  } catch (...) {
    if (io::is_cancellation(std::current_exception())) throw;
    io::report_exception("a probe", std::current_exception());
  }
  co_return outcome{grade::error, "the probe met an internal error"};
}

}  // namespace

struct prober::state {
  state(gate initial, host owner) : rules(std::move(initial)), callbacks(std::move(owner)) {}

  /// Whether that probe is still to run. It can change at every wait and in every callback.
  [[nodiscard]] bool should_run(k8s::probe_kind kind) const {
    if (stopped) return false;
    if (winding_down) return kind == k8s::probe_kind::readiness;
    return true;
  }

  /// Gives the outcome to the gate, and calls the host back if a verdict has changed.
  void record(k8s::probe_kind kind, const outcome& found) {
    count_attempt(kind, found.result);
    if (callbacks.counts != nullptr) ++(*callbacks.counts)[{kind, found.result}];
    const auto before = rules.probe_results();
    rules.record(kind, found, steady_now());
    if (rules.probe_results() != before) {
      changed.notify_all();
      callbacks.on_change(rules.probe_results());
    }
    const bool is_fatal = rules.fatal() == kind;
    if (is_fatal && should_run(kind)) callbacks.on_fatal(kind, found);
  }

  gate rules;
  host callbacks;
  io::event changed;  // wakes the workers to look at their schedules again
  bool winding_down = false;
  bool stopped = false;  // the prober is gone, and the cancellation may not have reached each worker yet
};

prober::prober(gate rules, host callbacks) : state_(std::make_shared<state>(std::move(rules), std::move(callbacks))) {
  for (const auto kind : {k8s::probe_kind::startup, k8s::probe_kind::readiness, k8s::probe_kind::liveness}) {
    if (const auto& spec = state_->rules.probes().of(kind)) workers_.spawn("a probe", run_worker(state_, kind, *spec));
  }
}

prober::~prober() { state_->stopped = true; }

void prober::wind_down() {
  state_->winding_down = true;
  state_->changed.notify_all();
}

task<> prober::run_worker(std::shared_ptr<state> self, k8s::probe_kind kind, k8s::probe spec) {
  while (self->should_run(kind)) {
    const auto due = self->rules.due(kind).value_or(instant::max());
    if (due > steady_now()) {
      co_await self->changed.wait_until(due);
      continue;
    }

    outcome found;
    for (int tries = 0; tries < tries_on_error; ++tries) {
      const auto deadline = steady_now() + std::chrono::seconds(spec.timeout);
      found = co_await attempt_check(&self->callbacks, spec.action, deadline);
      if (!self->should_run(kind)) co_return;
      if (found.result != grade::error) break;
    }
    io::isolate_call("a probe's verdict", [&] { self->record(kind, found); });
  }
}

}  // namespace interlink::probe
