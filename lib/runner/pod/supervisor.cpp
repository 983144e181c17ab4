#include "runner/pod/supervisor.hpp"

#include <algorithm>

#include "common/io/system.hpp"
#include "common/probe/checks.hpp"
#include "common/probe/prober.hpp"
#include "common/util/ip_range.hpp"
#include "runner/htcondor/job_ad_sync.hpp"
#include "runner/lifecycle/pod_fsm.hpp"
#include "runner/network/hosts.hpp"
#include "runner/network/listeners.hpp"
#include "runner/network/port_report.hpp"
#include "runner/pod/container_run.hpp"
#include "runner/pod/link_client.hpp"
#include "runner/pod/pod_memory.hpp"
#include "runner/pod/pre_exec.hpp"
#include "runner/volumes/staging.hpp"

namespace interlink::runner {
namespace {

using lifecycle::verb;

constexpr std::size_t max_notices = 40;
constexpr duration refresh_timeout = 30s;

class supervisor {
 public:
  supervisor(const job& self, io::file streamed, io::stream starter)
      : job_(&self),
        journal_(self, std::move(streamed)),
        pod_{&self, &journal_, image_store(self)},
        machine_(self.plan),
        ad_(self, std::move(starter)),
        link_(pod_, {[this] { return running(); }, [this](int seconds) { take_grace(seconds); },
                     [this] { wake_.notify(); }, [this] { wake_pulls(); }}),
        slots_(self.plan.containers.size()),
        notices_(self.plan.notices) {
    pod_.permission = [this] { return ad_.mark_once(); };
  }

  task<int> run(io::stream guardian) {
    io::on_signal(SIGTERM, [this] { interrupt(); });
    if (guardian.is_open()) io::spawn(obey_guardian(guardian));
    co_await prepare();
    if (!has_given_up())
      ad_.start([this](std::size_t index, const journal::kill_request& order) { obey(index, order); });
    if (!has_given_up()) link_.start();
    if (!has_given_up()) co_await await_refresh();
    if (job_->plan.memory_limit > 0) limit_pod_memory();
    while (!has_given_up()) {
      for (const auto& next : machine_.advance(now())) carry_out(next);
      if (machine_.finished()) break;
      publish();
      co_await wake_.wait_until(next_wake());
    }
    const bool has_succeeded = !has_given_up() && !machine_.interrupted() && machine_.exit_code() == 0;
    if (has_succeeded && !job_->plan.outputs.empty()) co_await stage_out();
    has_ended_ = true;
    const bool requeues = !requeue_reason_.empty();
    if (requeues) co_await ad_.take_mark_back();
    publish();
    co_await ad_.send_last_state();
    co_await journal_.flush();
    co_await link_.finish();
    if (requeues) co_await guardian.write(std::string(requeue_word));
    // Only this namespace can remove what root has given to other users.
    if (pod_.shared.subordinate_ids) {
      io::kill_descendants();
      (void)io::remove_tree(job_->work(""));
    }
    if (requeues) co_return back_to_the_queue;
    co_return failure_.empty() && !has_abandoned_output_ ? machine_.exit_code() : 125;
  }

 private:
  struct slot {
    std::shared_ptr<container_run> run;
    std::unique_ptr<probe::prober> probes;
  };

  [[nodiscard]] bool has_given_up() const { return !failure_.empty() || !requeue_reason_.empty(); }

  probe::pod_address address() {
    probe::pod_address pod{"127.0.0.1", pod_.shared.network.get()};
    const bool is_on_the_machines_network = !job_->plan.private_network && !job_->plan.mesh;
    if (is_on_the_machines_network) pod.check_listener = std::bind_front(&pod_listeners::check, &listeners_);
    return pod;
  }

  /// After a long time in the queue, the first pull and the first container must not get the plan's credentials.
  task<> await_refresh() {
    const auto refresh_after = job_->plan.refresh_after;
    if (refresh_after == 0 || now() < refresh_after) co_return;
    const auto deadline = steady_now() + refresh_timeout;
    while (!link_.is_refresh_over() && !is_told_to_stop_ && steady_now() < deadline) {
      publish();
      co_await wake_.wait_until(deadline);
    }
  }

  void wake_pulls() {
    for (const auto& each : slots_) {
      if (each.run && !each.run->has_started()) each.run->wake();
    }
  }

  void limit_pod_memory() {
    const running_containers runs = [this] {
      std::vector<std::shared_ptr<container_run>> all;
      for (const auto& each : running()) all.push_back(each.run);
      return all;
    };
    io::spawn(enforce_pod_memory_limit(job_->plan.memory_limit, directories_in_memory(*job_, pod_.shared), runs));
  }

  /// The time of day at the start, moved on by a clock that takes no steps.
  [[nodiscard]] timestamp now() const { return began_wall_ + (steady_now() - began_).count(); }

  [[nodiscard]] instant next_wake() const {
    const auto time = machine_.next_wake();
    return time ? began_ + duration(*time - began_wall_) : instant::max();
  }

  void interrupt() {
    is_told_to_stop_ = true;
    if (!machine_.interrupted()) io::spawn(follow_deletion_grace(now()));
    machine_.interrupt(now());
    if (const auto seconds = std::exchange(deletion_grace_, std::nullopt)) take_grace(*seconds);
    wake_.notify();
  }

  /// The link may bring it before HTCondor's signal, or with a second delete long after.
  void take_grace(int seconds) {
    if (!machine_.interrupted()) deletion_grace_ = seconds;
    if (machine_.interrupted()) machine_.shorten_grace(now() + (seconds * one_second), now());
    wake_.notify();
  }

  [[nodiscard]] std::vector<link_client::running_container> running() const {
    std::vector<link_client::running_container> all;
    for (std::size_t index = 0; const auto& each : slots_) {
      const auto started = machine_.states()[index++].started;
      if (each.run && each.run->has_started() && each.run->alive()) all.push_back({each.run, started});
    }
    return all;
  }

  task<> follow_deletion_grace(timestamp stopped) {
    const auto seconds = co_await job_ad_sync::deletion_grace();
    if (seconds) machine_.shorten_grace(stopped + (*seconds * one_second), now());
    wake_.notify();
  }

  void obey(std::size_t index, const journal::kill_request& order) {
    if (order.run != machine_.states()[index].runs) return;
    machine_.probe_failed(index, order.probe, order.failure, "", now());
    wake_.notify();
  }

  task<> obey_guardian(io::stream guardian) {
    for (;;) {
      const auto order = co_await guardian.read();
      if (order.empty()) break;
      interrupt();
    }
    io::kill_descendants();
    _exit(128 + SIGKILL);
  }

  task<> prepare() {
    const auto& plan = job_->plan;
    auto claims = claim_ports(plan.ports);
    if (!claims) {
      requeue_reason_ = cat(claims.error().message, " on ", job_->machine);
      co_return;
    }
    ports_ = std::move(claims->held);
    add_notices(claims->notices);

    const bool has_images = !std::ranges::all_of(plan.containers, &std::string::empty, &plan::container::image);
    const auto runtime = has_images ? find_runtime(plan.runtime) : "";
    if (!runtime) co_return blame_machine(runtime.error().message);
    pod_.runtime = *runtime;

    auto done = io::make_directories(job_->work("shm"));
    if (done && (has_images || plan.private_network)) pod_.shared = co_await enter_sandbox(job_);
    if (done && plan.private_network && !pod_.shared.has_namespaces)
      co_return blame_machine("there can be no private network: " + pod_.shared.error_message);
    const auto missing = done.and_then([this] { return lay_out_pod(*job_, pod_.shared); });
    if (!missing) co_return blame_machine(missing.error().message);
    add_notices(*missing);
    if (const auto moved = move_inputs_in(*job_); !moved) give_up(journal::stage_in_failed, moved.error());
  }

  void give_up(std::string_view reason, const error& error_message) {
    failure_reason_ = reason;
    failure_ = error_message.message;
  }

  task<> stage_out() {
    co_await ad_.mark_as_finished();
    publish();
    io::kill_descendants();
    if (const auto filled = fill_outbox(*job_); !filled) co_return give_up(journal::stage_out_failed, filled.error());
    if (!is_told_to_stop_) io::spawn(upload());
    while (output_ == journal::delivery::pending && !is_told_to_stop_) co_await wake_.wait_until();
    has_abandoned_output_ = output_ == journal::delivery::pending;
    if (has_abandoned_output_) empty_outbox(*job_);
  }

  task<> upload() {
    const bool has_arrived = co_await upload_outbox(job_);
    output_ = has_arrived ? journal::delivery::arrived : journal::delivery::left_to_htcondor;
    wake_.notify();
  }

  void blame_machine(const std::string& error_message) {
    if (!may_try_another_machine(*job_)) failure_ = error_message;
    if (failure_.empty()) requeue_reason_ = cat(job_->machine, " cannot run the pod: ", one_line(error_message));
  }

  void add_notices(const strings& more) {
    for (const auto& notice : more) {
      const bool is_new = !std::ranges::contains(notices_, notice);
      if (is_new && notices_.size() < max_notices) notices_.push_back(one_line(notice, 300));
    }
  }

  void carry_out(const lifecycle::action& next) {
    const auto index = next.container;
    auto& self = slots_[index];
    switch (next.what) {
      case verb::launch: return launch(index);
      case verb::post_start:
      case verb::pre_stop: return start_hook(next, self.run);
      case verb::start_probes: return start_probes(index);
      case verb::signal: return self.run->send_stop_signal();
      case verb::kill: return self.run->kill();
      case verb::stop_probes:
        if (self.probes) self.probes->wind_down();
    }
  }

  void launch(std::size_t index) {
    const auto preparing = [this, index](std::string reason, std::string message) {
      machine_.preparing(index, std::move(reason), std::move(message));
      wake_.notify();
    };
    const auto pulling = [this, index](std::string message) {
      machine_.pulling(index, std::move(message));
      wake_.notify();
    };
    const auto started = [this, index](const strings& notices) {
      add_notices(notices);
      if (daemon_probes(index)) port_report_.start();
      machine_.started(index, daemon_probes(index), now());
      wake_.notify();
    };
    slots_[index].run = std::make_shared<container_run>(pod_, index, machine_.states()[index].runs,
                                                        container_run::observer{preparing, pulling, started});
    io::spawn(follow_run(index, slots_[index].run));
  }

  task<> follow_run(std::size_t index, std::shared_ptr<container_run> run) {
    auto end = co_await run->run();
    slots_[index] = {};
    const bool lacks_protection = end.on == run_end::blame::protection;
    // A container that asks for less may be starting at this moment, and must not run again elsewhere.
    if (lacks_protection && std::ranges::any_of(slots_, [](const slot& each) { return each.run != nullptr; }))
      pod_.has_started_any = true;
    const bool is_the_machines_fault = lacks_protection || end.on == run_end::blame::machine;
    const bool looks_elsewhere = is_the_machines_fault && !pod_.has_started_any && !machine_.interrupted();
    if (looks_elsewhere) blame_machine(end.termination.message);
    if (end.on == run_end::blame::pod) machine_.abandon(index, now());
    if (!looks_elsewhere) machine_.exited(index, std::move(end.termination), now());
    wake_.notify();
  }

  void start_hook(const lifecycle::action& next, const std::shared_ptr<container_run>& run) {
    io::spawn_isolated("a hook", run_hook(next, run),
                       [this, next, run] { end_hook(next, run, {probe::grade::error, "it met an internal error"}); });
  }

  task<> run_hook(lifecycle::action next, std::shared_ptr<container_run> run) {
    const auto& spec = job_->plan.containers[next.container];
    const auto hook = (next.what == verb::post_start ? spec.post_start : spec.pre_stop).value_or(k8s::handler{});
    // As under a kubelet, only the end of the container limits a hook. A day bounds a peer that never answers.
    const auto deadline = steady_now() + 24h;
    probe::outcome done;
    if (hook.kind == k8s::mechanism::sleep) {
      co_await io::sleep_for(std::chrono::seconds(hook.seconds));
    } else if (hook.kind == k8s::mechanism::exec) {
      done = co_await run->exec(hook.command, deadline);
    } else {
      done = co_await probe::call_http_hook(hook, address(), deadline);
    }
    end_hook(next, run, done);
  }

  void end_hook(const lifecycle::action& next, const std::shared_ptr<container_run>& run, const probe::outcome& done) {
    if (slots_[next.container].run != run || !run->alive()) return;
    if (next.what == verb::pre_stop) {
      machine_.pre_stop_done(next.container);
    } else {
      const bool passed = done.result == probe::grade::success;
      machine_.post_start_done(next.container, passed ? std::nullopt : std::optional(done.message), done.output, now());
    }
    wake_.notify();
  }

  /// The daemon can have a container killed only through chirp.
  [[nodiscard]] bool daemon_probes(std::size_t index) const {
    const auto& plan = job_->plan;
    const auto holds_this_machine = [this](const std::string& range) {
      const auto parsed = ip_range::parse(range);
      return parsed && parsed->contains(job_->address);
    };
    const bool is_reachable = std::ranges::any_of(plan.daemon_networks, holds_this_machine);
    return ad_.has_chirp() && is_reachable && plan::daemon_may_probe(plan, plan.containers[index]);
  }

  void start_probes(std::size_t index) {
    probe::prober::host callbacks;
    callbacks.check = [run = slots_[index].run, pod = address()](k8s::handler action, instant deadline) {
      if (action.kind == k8s::mechanism::exec) return run->exec(std::move(action.command), deadline);
      return probe::check_network(std::move(action), pod, deadline);
    };
    // A probe that the container's end cuts short says nothing about it.
    callbacks.on_change = [this, index](const journal::probe_results& found) {
      if (slots_[index].run->alive()) machine_.probed(index, found);
      wake_.notify();
    };
    callbacks.on_fatal = [this, index](k8s::probe_kind kind, const probe::outcome& found) {
      if (slots_[index].run->alive()) machine_.probe_failed(index, kind, found.message, found.output, now());
      wake_.notify();
    };
    const auto started = began_ + duration(machine_.states()[index].started - began_wall_);
    probe::gate rules(job_->plan.containers[index].probes, started, steady_now());
    slots_[index].probes = std::make_unique<probe::prober>(std::move(rules), std::move(callbacks));
  }

  void publish() {
    const bool is_interrupted = machine_.interrupted() || has_abandoned_output_;
    journal::snapshot state{.at = published_.at,
                            .containers = machine_.states(),
                            .machine = job_->machine,
                            .address = job_->address,
                            .interrupted = is_interrupted,
                            .done = !failure_.empty() || (has_ended_ && machine_.finished() && !is_interrupted),
                            .output = output_,
                            .failure = failure_,
                            .failure_reason = failure_reason_,
                            .requeued = requeue_reason_,
                            .notices = notices_,
                            .link_error = link_.error_message(),
                            .pull_milliseconds = pod_.images.pull_milliseconds(),
                            .ports = port_report_.holders()};
    if (!requeue_reason_.empty()) state.containers.clear();
    if (state == published_) return;
    published_ = journal_.add_state(std::move(state));
    ad_.publish(published_);
  }

  const job* job_;
  instant began_ = steady_now();
  timestamp began_wall_ = wall_now();
  journal_writer journal_;
  pod_facilities pod_;
  lifecycle::pod_fsm machine_;
  job_ad_sync ad_;
  link_client link_;
  std::vector<slot> slots_;
  strings notices_;
  std::vector<io::file> ports_;
  pod_listeners listeners_;
  port_report port_report_{job_->plan, [this] { wake_.notify(); }};
  std::string failure_;
  std::string failure_reason_;
  std::string requeue_reason_;
  bool is_told_to_stop_ = false;
  std::optional<int> deletion_grace_;
  bool has_ended_ = false;
  journal::delivery output_ = journal::delivery::pending;
  bool has_abandoned_output_ = false;
  journal::snapshot published_;
  io::auto_reset_event wake_;
};

}  // namespace

task<int> supervise(const job* self, io::file streamed, io::stream starter, io::stream guardian) {
  // Never destroyed, like the loop: its coroutines are still suspended when the process exits.
  static auto* const pod = new supervisor(*self, std::move(streamed), std::move(starter));
  return pod->run(std::move(guardian));
}

}  // namespace interlink::runner
