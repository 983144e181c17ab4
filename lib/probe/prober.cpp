#include "probe/prober.hpp"

#include "base/metrics.hpp"

namespace interlink::probe {
namespace {

constexpr int tries_on_error = 3;

void count(kube::probe_kind kind, grade result) {
  static constexpr metrics::family results{"interlink_probe_results_total",
                                           "Attempts of the probes that the daemon runs."};
  constexpr std::array names{"success", "failure", "error"};
  ++metrics::counter(results,
                     cat("probe=\"", kube::name_of(kind), "\",result=\"", names.at(std::to_underlying(result)), "\""));
}

}  // namespace

struct prober::state {
  state(gate given, host theirs) : rules(std::move(given)), callbacks(std::move(theirs)) {}
  [[nodiscard]] bool wants(kube::probe_kind kind) const {
    return !stopped && (!winding_down || kind == kube::probe_kind::readiness);
  }

  gate rules;
  host callbacks;
  os::event changed;
  bool winding_down = false;
  bool stopped = false;
};

prober::prober(gate rules, host callbacks) : state_(std::make_shared<state>(std::move(rules), std::move(callbacks))) {
  for (const auto kind : {kube::probe_kind::startup, kube::probe_kind::readiness, kube::probe_kind::liveness}) {
    if (const auto& spec = state_->rules.probes().of(kind)) os::spawn(run_worker(state_, kind, *spec));
  }
}

prober::~prober() {
  state_->stopped = true;
  state_->changed.notify_all();
}

void prober::wind_down() {
  state_->winding_down = true;
  state_->changed.notify_all();
}

task<> prober::run_worker(std::shared_ptr<state> self, kube::probe_kind kind, kube::probe spec) {
  while (self->wants(kind)) {
    const auto due = self->rules.due(kind).value_or(instant::max());
    if (due > steady_now()) {
      co_await self->changed.wait_until(due);
      continue;
    }
    outcome found{.result = grade::error};
    for (int tries = 0; tries < tries_on_error && found.result == grade::error && self->wants(kind); ++tries) {
      found = co_await self->callbacks.check(spec.action, steady_now() + std::chrono::seconds(spec.timeout));
    }
    if (!self->wants(kind)) break;
    count(kind, found.result);
    const auto before = self->rules.verdicts();
    self->rules.record(kind, found, steady_now());
    if (self->rules.verdicts() != before) {
      self->changed.notify_all();
      self->callbacks.on_change(self->rules.verdicts());
    }
    if (self->rules.fatal() == kind && self->wants(kind)) self->callbacks.on_fatal(kind, found);
  }
}

}  // namespace interlink::probe
