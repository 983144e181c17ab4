#include "runner/pod/container_manager.hpp"

#include <algorithm>

#include "common/probe/checks.hpp"
#include "common/util/ip_range.hpp"

namespace interlink::runner {

using lifecycle::action_type;

container_manager::container_manager(pod_context& pod, observer supervisor)
    : pod_(&pod),
      plan_(&pod.self->plan),
      observer_(std::move(supervisor)),
      fsm_(*plan_),
      containers_(plan_->containers.size()),
      port_report_(*plan_, pod.sandbox.network, observer_.changed) {}

void container_manager::sync() {
  for (const auto& action : fsm_.advance(now())) perform(action);
}

instant container_manager::next_wake() const {
  const auto time = fsm_.next_wake();
  return time ? to_instant(*time) : instant::max();
}

void container_manager::kill_for_daemon(std::size_t index, const journal::kill_request& request) {
  if (request.run != fsm_.states()[index].runs) return;
  fsm_.probe_failed(index, request.probe, request.failure, "", now());
  observer_.changed();
}

void container_manager::evict(const std::string& message) {
  fsm_.evict(message, now());
  observer_.changed();
}

void container_manager::notify_of_link() {
  for (const auto& each : containers_) {
    if (each.run) each.run->notify_of_link();
  }
}

void container_manager::apply_update(const plan::pod_update& update, const std::string& resize_error) {
  observer_.notices(update.notices);
  for (const auto& [index, takes_a_restart] : pod_->updates.apply(update, resize_error, wall_now())) {
    const auto& run = containers_[index].run;
    if (run) run->notify_spec_changed();
    if (!run && takes_a_restart) fsm_.replace(index, now());
  }
  for (std::size_t index = 0; index < containers_.size(); ++index) follow_spec(index);
  while (containers_.size() < plan_->containers.size()) {
    fsm_.add_container(std::ranges::contains(update.finished, plan_->containers[containers_.size()].name));
    containers_.emplace_back();
  }
  notify_of_link();
  observer_.changed();
}

void container_manager::follow_spec(std::size_t index) {
  const auto& run = containers_[index].run;
  if (!run || !run->is_running() || plan_->updated_at == 0) return;
  if (lifecycle::takes_a_restart(run->spec(), plan_->containers[index])) {
    fsm_.replace(index, now());
  } else {
    run->resize();
  }
}

task<> container_manager::stop_tasks() {
  for (auto& each : containers_) each.probes.reset();
  co_await tasks_.cancel_and_join();
  co_await port_report_.stop_tasks();
}

std::vector<running_container> container_manager::running() const {
  std::vector<running_container> all;
  for (std::size_t index = 0; index < containers_.size(); ++index) {
    const auto& run = containers_[index].run;
    if (run && run->is_running()) all.push_back({run, fsm_.states()[index].started, index});
  }
  return all;
}

probe::attempt_counts container_manager::probe_attempts(std::size_t index) const {
  const auto found = probe_attempts_.find(index);
  return found != probe_attempts_.end() ? found->second : probe::attempt_counts();
}

void container_manager::perform(const lifecycle::action& action) {
  auto& target = containers_[action.container];
  switch (action.type) {
    case action_type::launch: return launch(action.container);
    case action_type::post_start:
    case action_type::pre_stop: return start_hook(action);
    case action_type::start_probes: return start_probes(action.container);
    case action_type::signal: return target.run->send_stop_signal();
    case action_type::kill: return target.run->kill();
    case action_type::stop_probes:
      if (target.probes) target.probes->wind_down();
  }
}

void container_manager::launch(std::size_t index) {
  container_run::observer progress;
  progress.asked_for_update = observer_.changed;
  progress.image_chosen = [this, index](std::string_view image) { fsm_.image_chosen(index, image); };
  progress.waiting = [this, index](const lifecycle::waiting_state& waiting) {
    fsm_.preparing(index, waiting.reason, waiting.message);
    observer_.changed();
  };
  progress.pulling = [this, index](std::string message) {
    fsm_.pulling(index, std::move(message));
    observer_.changed();
  };
  progress.image_found = [this, index](std::string_view id) { fsm_.image_found(index, id); };
  progress.started = [this, index](const strings& notices) {
    observer_.notices(notices);
    const bool daemon_probes = is_probed_by_daemon(index);
    network().refresh_ports();
    if (daemon_probes) port_report_.start();
    if (containers_[index].run->protects_submounts()) fsm_.submounts_protected(index);
    fsm_.started(index, daemon_probes, now());
    // An update may have come during the launch.
    follow_spec(index);
    observer_.changed();
  };
  containers_[index].run =
      std::make_shared<container_run>(*pod_, index, fsm_.states()[index].runs, std::move(progress));
  tasks_.supervise("a container's run", [this, index] { return follow_run(index); }, never_restarted);
}

task<> container_manager::follow_run(std::size_t index) {
  using lifecycle::blame;
  const auto run = containers_[index].run;
  auto outcome = co_await run->run();
  containers_[index] = {};
  network().refresh_ports();

  // An ephemeral container has no say in the pod's fate.
  if (run->spec().role == k8s::container_role::ephemeral) outcome.blamed = blame::container;
  const bool lacks_protection = outcome.blamed == blame::protection;
  const bool has_other_runs =
      std::ranges::any_of(containers_, [](const container& each) { return each.run != nullptr; });
  // A container that asks for less may be starting at this moment, and must not run again elsewhere.
  if (lacks_protection && has_other_runs) pod_->has_started_any = true;
  const bool is_machines_fault = lacks_protection || outcome.blamed == blame::machine;
  if (is_machines_fault && !pod_->has_started_any && !fsm_.interrupted()) {
    observer_.machine_failed(outcome.termination.message);
  } else {
    if (outcome.blamed == blame::pod) fsm_.abandon(index, now());
    fsm_.exited(index, std::move(outcome.termination), now());
  }
  observer_.changed();
}

void container_manager::start_hook(const lifecycle::action& action) {
  const auto run = containers_[action.container].run;
  tasks_.spawn("a hook", run_hook(action, run),
               [this, action, run] { end_hook(action, *run, {probe::grade::error, "it met an internal error"}); });
}

task<> container_manager::run_hook(lifecycle::action action, std::shared_ptr<container_run> run) {
  const auto& spec = run->spec();
  const auto hook = (action.type == action_type::post_start ? spec.post_start : spec.pre_stop).value_or(k8s::handler{});
  // As under a kubelet, only the end of the container limits a hook. A day bounds a peer that never answers.
  const auto deadline = steady_now() + 24h;
  probe::outcome outcome;
  if (hook.kind == k8s::mechanism::sleep) {
    co_await io::sleep_for(std::chrono::seconds(hook.seconds));
  } else if (hook.kind == k8s::mechanism::exec) {
    outcome = co_await run->shim().exec(hook.command, deadline);
  } else {
    outcome = co_await probe::call_http_hook(hook, network().address_for_probe(hook.port), deadline);
  }
  end_hook(action, *run, outcome);
}

void container_manager::end_hook(const lifecycle::action& action, const container_run& run,
                                 const probe::outcome& outcome) {
  if (!run.is_running()) return;
  if (action.type == action_type::pre_stop) {
    fsm_.pre_stop_done(action.container);
  } else {
    std::optional<std::string> failure;
    if (outcome.result != probe::grade::success) failure = outcome.message;
    fsm_.post_start_done(action.container, failure, outcome.output, now());
  }
  observer_.changed();
}

bool container_manager::is_probed_by_daemon(std::size_t index) const {
  const auto contains_this_machine = [this](const std::string& range) {
    const auto parsed = ip_range::parse(range);
    return parsed && parsed->contains(pod_->self->address);
  };
  const bool is_reachable = std::ranges::any_of(plan_->daemon_networks, contains_this_machine);
  const auto& spec = plan_->containers[index];
  const auto has_open_port = [this](const std::optional<k8s::probe>& probe) {
    return !probe || network().is_reached_from_outside(probe->action.port);
  };
  const bool has_open_ports =
      has_open_port(spec.probes.startup) && has_open_port(spec.probes.readiness) && has_open_port(spec.probes.liveness);
  // The daemon can have a container killed only through chirp.
  return pod_->job_ad.has_chirp() && is_reachable && has_open_ports && plan::daemon_may_probe(*plan_, spec);
}

void container_manager::start_probes(std::size_t index) {
  const auto run = containers_[index].run;
  probe::prober::host callbacks;
  callbacks.check = [this, run](k8s::handler action, instant deadline) {
    if (action.kind == k8s::mechanism::exec) return run->shim().exec(std::move(action.command), deadline);
    return probe::check_network(action, network().address_for_probe(action.port), deadline);
  };
  // A probe that the container's end cuts short says nothing about it.
  callbacks.on_change = [this, index, run](const journal::probe_results& results) {
    // Callers come as soon as the container is ready.
    network().refresh_ports();
    if (run->is_running()) fsm_.probed(index, results);
    observer_.changed();
  };
  callbacks.on_fatal = [this, index, run](k8s::probe_kind kind, const probe::outcome& outcome) {
    if (run->is_running()) fsm_.probe_failed(index, kind, outcome.message, outcome.output, now());
    observer_.changed();
  };
  callbacks.counts = &probe_attempts_[index];
  probe::gate gate(run->spec().probes, to_instant(fsm_.states()[index].started), steady_now());
  containers_[index].probes = std::make_unique<probe::prober>(std::move(gate), std::move(callbacks));
}

}  // namespace interlink::runner
