#include "daemon/jobs/pods/probing.hpp"

#include "common/probe/checks.hpp"
#include "common/util/log.hpp"

namespace interlink::pods {
namespace {

/// The container's run, if the daemon is to probe it now.
std::optional<journal::run_id> run_to_probe(const entry& self, const jobs::container_spec& container) {
  const auto& [spec, progress] = self.pod();
  const auto& state = progress.state;
  const bool is_stopping = self.fsm.is_deleted() || state.interrupted || progress.failed;
  const bool is_suspended = self.fsm.observed().status == jobs::job_status::suspended;
  const bool has_probes = container.index < state.containers.size() && spec.probes.contains(container.name);
  if (is_stopping || is_suspended || !has_probes) return std::nullopt;
  const auto& current = state.containers[container.index];
  if (!current.daemon_probes || current.now != journal::phase::running) return std::nullopt;
  return journal::run_id{state.at.attempt, container.index, current.runs};
}

probe::pod_address address_of(const journal::snapshot& state) {
  probe::pod_address address{state.address};
  if (state.ports) address.check_listener = std::bind_front(probe::check_reported_listener, *state.ports);
  return address;
}

}  // namespace

void probing::follow(const std::string& uid) {
  auto* const self = pods_->find(uid);
  auto before = by_pod_.extract(uid);
  if (self == nullptr) return;
  for (const auto& container : self->pod().spec.containers) {
    const auto run = run_to_probe(*self, container);
    if (!run) continue;
    std::unique_ptr<probe::prober> prober;
    for (auto& each : before ? std::span(before.mapped()) : std::span<active>()) {
      if (each.run == *run) prober = std::move(each.prober);
    }
    if (!prober) prober = start(*self, *run, container.name);
    by_pod_[uid].push_back({*run, std::move(prober)});
  }
}

std::unique_ptr<probe::prober> probing::start(entry& owner, const journal::run_id& run, const std::string& container) {
  const auto& pod = owner.pod();
  const auto& probes = pod.spec.probes.at(container);
  const auto& state = pod.progress.state.containers[run.container];
  const auto uid = pod.spec.uid;
  probe::prober::host callbacks;
  callbacks.check = [this, uid](k8s::handler action, instant deadline) {
    return probe::check_network(std::move(action), address_of(pods_->find(uid)->pod().progress.state), deadline);
  };
  callbacks.on_change = [this, uid, run](const journal::probe_results& found) {
    auto& self = *pods_->find(uid);
    self.fsm.probes_of(run.container) = found;
    self.rendered.clear();
    pods_->save(uid, false);
    pods_->on_change.notify(uid);
  };
  callbacks.on_fatal = [this, uid, run](k8s::probe_kind kind, const probe::outcome& found) {
    log::info("pod ", uid, ": its ", k8s::name_of(kind), " probe failed (", found.message,
              "); asking the runner for a kill");
    tasks_->spawn("pod " + uid, request_kill(uid, run, {run.attempt, run.run, kind, found.message}));
  };
  callbacks.counts = &owner.probe_attempts[container];
  // The start is by the execute machine's clock, which may be ahead.
  const auto now = steady_now();
  const duration age(std::max<timestamp>(wall_now() - state.started, 0));
  return std::make_unique<probe::prober>(probe::gate(probes, now - age, now, state.probes), std::move(callbacks));
}

bool probing::is_probed(const std::string& uid, const journal::run_id& run) const {
  const auto found = by_pod_.find(uid);
  return found != by_pod_.end() && std::ranges::contains(found->second, run, &active::run);
}

task<> probing::request_kill(std::string uid, journal::run_id run, journal::kill_request request) {
  // Repeated until the run ends: an edit can fail, or miss a shadow that is restarting.
  for (;; co_await io::sleep_for(15s)) {
    const auto permit = co_await edits_.acquire();
    if (!is_probed(uid, run)) co_return;
    const auto sent = co_await runners_->request_kill(uid, run.container, request);
    if (!sent) log::warning("pod ", uid, ": ", sent.error().message);
  }
}

}  // namespace interlink::pods
