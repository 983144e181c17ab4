#include "runner/supervisor.hpp"

#include <algorithm>

#include "base/network.hpp"
#include "lifecycle/pod_machine.hpp"
#include "os/system.hpp"
#include "probe/checks.hpp"
#include "probe/prober.hpp"
#include "runner/container_run.hpp"
#include "runner/network.hpp"

namespace interlink::runner {
namespace {

using lifecycle::verb;

constexpr const char* pod_address = "127.0.0.1";

class supervisor {
 public:
  supervisor(const job& self, os::file streamed, os::stream starter)
      : job_(&self),
        journal_(self, std::move(streamed)),
        pod_{&self, &journal_, image_store(self)},
        machine_(self.plan),
        starter_(std::move(starter)),
        has_chirp_(starter_.is_open()),
        slots_(self.plan.containers.size()) {}

  task<int> run(os::stream guardian) {
    os::on_signal(SIGTERM, [this] { interrupt(); });
    if (guardian.is_open()) os::spawn(obey_guardian(std::move(guardian)));
    if (has_chirp_) os::spawn(talk_to_schedd());
    os::spawn(prepare());
    for (;; co_await wake_.wait_until(next_wake())) {
      if (prepared_) {
        for (const auto& next : machine_.advance(now())) carry_out(next);
      }
      publish();
      if (machine_.finished() || !failure_.empty()) break;
    }
    co_await journal_.flush();
    co_return failure_.empty() ? machine_.exit_code() : 125;
  }

 private:
  struct slot {
    std::shared_ptr<container_run> run;
    std::unique_ptr<probe::prober> probes;
  };

  /// The time of day at the start, moved on by a clock that takes no steps.
  [[nodiscard]] timestamp now() const { return began_wall_ + (steady_now() - began_).count(); }

  [[nodiscard]] instant next_wake() const {
    const auto time = prepared_ ? machine_.next_wake() : std::nullopt;
    return time ? began_ + duration(*time - began_wall_) : instant::max();
  }

  void interrupt() {
    machine_.interrupt(now());
    wake_.ring();
  }

  task<> obey_guardian(os::stream guardian) {
    for (;;) {
      const auto order = co_await guardian.read();
      if (order.empty()) break;
      interrupt();
    }
    os::kill_descendants();
    _exit(128 + SIGKILL);
  }

  task<> prepare() {
    auto ready = lay_out_volumes(*job_);
    const auto runtime = find_runtime(job_->plan.runtime);
    // Nothing can be fetched from inside a private network. A failure shows when the container starts.
    for (std::size_t index = 0; ready && runtime && job_->plan.private_network && index < slots_.size(); ++index) {
      const auto& image = job_->plan.containers[index].image;
      if (!image.empty()) co_await pod_.images.get(image, *runtime, progress_of(index));
    }
    if (ready && job_->plan.private_network) ready = enter_private_network();
    if (!ready) failure_ = ready.error().message;
    prepared_ = ready.has_value();
    wake_.ring();
  }

  std::function<void(std::string)> progress_of(std::size_t index) {
    return [this, index](std::string message) {
      machine_.preparing(index, std::move(message));
      wake_.ring();
    };
  }

  void carry_out(const lifecycle::action& next) {
    const auto index = next.container;
    auto& self = slots_[index];
    switch (next.what) {
      case verb::launch: return launch(index);
      case verb::post_start:
      case verb::pre_stop: return os::spawn(run_hook(next, self.run));
      case verb::start_probes: return start_probes(index);
      case verb::signal: return self.run->send_stop_signal();
      case verb::kill: return self.run->kill();
      case verb::stop_probes:
        if (self.probes) self.probes->wind_down();
    }
  }

  void launch(std::size_t index) {
    const auto started = [this, index] {
      machine_.started(index, daemon_probes(index), now());
      wake_.ring();
    };
    slots_[index].run = std::make_shared<container_run>(pod_, index, machine_.states()[index].runs,
                                                        container_run::observer{progress_of(index), started});
    os::spawn(follow_run(index, slots_[index].run));
  }

  task<> follow_run(std::size_t index, std::shared_ptr<container_run> run) {
    auto end = co_await run->run();
    slots_[index] = {};
    machine_.exited(index, std::move(end), now());
    wake_.ring();
  }

  task<> run_hook(lifecycle::action next, std::shared_ptr<container_run> run) {
    const auto& spec = job_->plan.containers[next.container];
    const auto hook = (next.what == verb::post_start ? spec.post_start : spec.pre_stop).value_or(kube::handler{});
    // As under a kubelet, only the end of the container limits a hook. A day bounds a peer that never answers.
    const auto deadline = steady_now() + 24h;
    probe::outcome done;
    if (hook.kind == kube::mechanism::sleep) {
      co_await os::sleep_for(std::chrono::seconds(hook.seconds));
    } else if (hook.kind == kube::mechanism::exec) {
      done = co_await run->exec(hook.command, deadline);
    } else {
      done = co_await probe::call_http_hook(hook, pod_address, deadline);
    }
    if (slots_[next.container].run != run || !run->alive()) co_return;
    if (next.what == verb::pre_stop) {
      machine_.pre_stop_done(next.container);
    } else {
      const bool passed = done.result == probe::grade::success;
      machine_.post_start_done(next.container, passed ? std::nullopt : std::optional(done.message), done.output, now());
    }
    wake_.ring();
  }

  /// The daemon can have a container killed only through chirp.
  [[nodiscard]] bool daemon_probes(std::size_t index) const {
    const auto& plan = job_->plan;
    return has_chirp_ && plan::daemon_may_probe(plan, plan.containers[index]) &&
           std::ranges::any_of(plan.daemon_networks, [&](const std::string& range) {
             const auto parsed = network::parse(range);
             return parsed && parsed->contains(job_->address);
           });
  }

  void start_probes(std::size_t index) {
    const auto& state = machine_.states()[index];
    probe::prober::host callbacks{.check =
                                      [run = slots_[index].run](kube::handler action, instant deadline) {
                                        if (action.kind == kube::mechanism::exec)
                                          return run->exec(std::move(action.command), deadline);
                                        return probe::check_network(std::move(action), pod_address, deadline);
                                      },
                                  .on_change =
                                      [this, index](const journal::verdicts& found) {
                                        // A probe that the container's end cuts short says nothing about it.
                                        if (slots_[index].run->alive()) machine_.probed(index, found);
                                        wake_.ring();
                                      },
                                  .on_fatal =
                                      [this, index](kube::probe_kind kind, const probe::outcome& found) {
                                        if (slots_[index].run->alive())
                                          machine_.probe_failed(index, kind, found.message, found.output, now());
                                        wake_.ring();
                                      }};
    probe::gate rules(job_->plan.containers[index].probes, began_ + duration(state.started - began_wall_),
                      steady_now());
    slots_[index].probes = std::make_unique<probe::prober>(std::move(rules), std::move(callbacks));
  }

  void publish() {
    journal::snapshot state{.at = published_.at,
                            .containers = machine_.states(),
                            .machine = job_->machine,
                            .address = job_->address,
                            .interrupted = machine_.interrupted(),
                            .done = !failure_.empty() || (machine_.finished() && !machine_.interrupted()),
                            .failure = failure_};
    if (state == published_) return;
    published_ = journal_.add_state(std::move(state));
    for_schedd_.ring();
  }

  /// Keeps a spooled job's ad up to date, and looks for the daemon's orders to kill.
  task<> talk_to_schedd() {
    for (journal::position sent;; co_await for_schedd_.wait_until(steady_now() + 1s)) {
      if (!starter_.is_open()) starter_ = (co_await connect_chirp(job_)).value_or(os::stream());
      if (const auto at = published_.at; job_->plan.spooled && at != sent) {
        if (co_await set_job_attribute(starter_, std::string(journal::state_attribute),
                                       journal::to_attribute(published_)))
          sent = at;
        // Each update is a write to the schedd's queue.
        co_await os::sleep_for(250ms);
      }
      for (std::size_t index = 0; index < slots_.size(); ++index) {
        if (!machine_.states()[index].daemon_probes) continue;
        const auto word = co_await get_job_attribute(starter_, journal::kill_attribute(index));
        const auto order = journal::read_kill_order(word.value_or(""));
        if (!order || order->attempt != job_->attempt || order->run != machine_.states()[index].runs) continue;
        machine_.probe_failed(index, order->probe, order->failure, "", now());
        wake_.ring();
      }
    }
  }

  const job* job_;
  instant began_ = steady_now();
  timestamp began_wall_ = wall_now();
  journal_writer journal_;
  pod_facilities pod_;
  lifecycle::pod_machine machine_;
  os::stream starter_;
  bool has_chirp_;
  std::vector<slot> slots_;
  bool prepared_ = false;
  std::string failure_;
  journal::snapshot published_;
  os::bell wake_;
  os::bell for_schedd_;
};

}  // namespace

task<int> supervise(const job* self, os::file streamed, os::stream starter, os::stream guardian) {
  // Never destroyed, like the loop: its coroutines are still suspended when the process exits.
  static auto* const pod = new supervisor(*self, std::move(streamed), std::move(starter));
  return pod->run(std::move(guardian));
}

}  // namespace interlink::runner
