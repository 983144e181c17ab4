#include "runner/pod/supervisor.hpp"

#include <algorithm>

#include "common/io/signals.hpp"
#include "common/io/system.hpp"
#include "runner/lifecycle/storage_limits.hpp"
#include "runner/pod/container_manager.hpp"
#include "runner/pod/gang_barrier.hpp"
#include "runner/pod/link_client.hpp"
#include "runner/pod/pod_memory.hpp"
#include "runner/pod/pod_storage.hpp"
#include "runner/pod/pre_exec.hpp"
#include "runner/volumes/checkpoint.hpp"
#include "runner/volumes/staging.hpp"

namespace interlink::runner {
namespace {

constexpr std::size_t max_notices = 40;
constexpr duration refresh_timeout = 30s;
constexpr duration token_timeout = 30s;
constexpr duration usual_link_delay = 1s;
/// Longer than a restart of the daemon or an agent takes.
constexpr duration network_timeout = 90s;
/// A kubelet waits for ever, but here the pod holds a slot.
constexpr duration special_file_timeout = 2min;

/// Takes a job through its phases: sandbox, input, containers, output. It publishes the pod's state, and passes on
/// the requests to stop.
class supervisor {
 public:
  supervisor(job& self, io::file streamed, io::stream starter)
      : job_(&self),
        pod_(self, std::move(streamed), std::move(starter)),
        containers_(pod_, {.changed = [this] { wake_.notify(); },
                           .notices = [this](const strings& notices) { add_notices(notices); },
                           .machine_failed = [this](const std::string& message) { blame_machine(message); }}),
        barrier_(pod_, [this] { wake_.notify(); }),
        link_(pod_, containers_,
              {.changed = [this] { wake_.notify(); },
               .grace_period =
                   [this](int seconds) {
                     is_deleted_ = true;
                     set_grace(seconds);
                   },
               .start = [this] { barrier_.pass(); },
               .requeue = [this](std::string reason) { barrier_.requeue(std::move(reason)); }}),
        notices_(self.plan.notices) {}

  task<int> run(io::stream parent) {
    const auto on_sigterm = io::subscribe_to_signal(SIGTERM, [this] { interrupt(); });
    if (parent.is_open())
      tasks_.supervise("the parent runner", [this, parent] { return watch_parent(parent); }, never_restarted);

    co_await prepare();
    if (!has_given_up()) co_await run_containers();
    const auto& fsm = containers_.fsm();
    const bool has_succeeded = !has_given_up() && !fsm.interrupted() && fsm.exit_code() == 0;
    if (has_succeeded && !job_->plan.outputs.empty()) co_await stage_out();
    if (!job_->plan.kept_volumes.empty()) co_await keep_volumes();

    const bool requeues = !requeue_reason_.empty();
    if (requeues) co_await pod_.job_ad.remove_mark();
    co_await publish_end();
    if (requeues) co_await parent.write(std::string(requeue_message));
    co_await clean_up();

    if (requeues) co_return back_to_the_queue;
    if (!failure_.empty() || has_abandoned_output_) co_return runner_failure_code;
    co_return fsm.exit_code();
  }

 private:
  task<> prepare() {
    if (has_images(job_->plan)) {
      const auto runtime = find_runtime(job_->plan.runtime);
      if (!runtime) co_return blame_machine(runtime.error().message);
      pod_.runtime = *runtime;
    }
    auto sandbox = co_await create_pod_sandbox(job_);
    if (!sandbox && sandbox.error().kind == fault::conflict) {
      requeue_reason_ = cat(sandbox.error().message, " on ", job_->machine);
      co_return;
    }
    if (!sandbox) co_return blame_machine(sandbox.error().message);
    pod_.sandbox = std::move(*sandbox);
    add_notices(pod_.sandbox.notices);
    if (auto* const gateway = pod_.sandbox.network.gateway()) {
      connection_limit_ = gateway->on_connection_limit([this](std::size_t limit) {
        add_notices({cat("connections were refused, since the pod had ", limit, " open already")});
        wake_.notify();
      });
    }
    if (const auto moved = move_inputs_in(*job_); !moved) co_return give_up(journal::stage_in_failed, moved.error());
    if (!job_->plan.kept_volumes.empty()) co_await restore_volumes();
  }

  task<> restore_volumes() {
    if (const auto attempt = job_->earlier.unsaved_attempt; attempt != 0)
      add_notices({cat("the kept volumes of attempt ", attempt,
                       " were not saved: they were over Job.MaxCheckpointSize, or could not be read")});
    result<std::string> restored;
    co_await io::offload_reading([&] { restored = restore_checkpoint(*job_); });
    restored_ = restored.value_or("");
    if (restored) co_return;
    const auto why = "the kept volumes could not be restored: " + restored.error().message;
    if (restored.error().kind == fault::malformed) co_return add_notices({why});
    blame_machine(why);
  }

  /// The last archive stays unless a container has had the files, since they may not have been restored whole.
  task<> keep_volumes() {
    const bool may_run_again = (containers_.fsm().interrupted() && !is_deleted_) || !requeue_reason_.empty();
    if (!may_run_again) co_return discard_checkpoint(*job_);
    if (!pod_.has_started_any) co_return;
    publish();
    io::kill_descendants();
    result<> saved;
    co_await io::offload_reading([&] { saved = save_checkpoint(*job_); });
    if (saved) co_return;
    add_notices(
        {"the kept volumes were not saved, so an earlier copy stays if there is one: " + saved.error().message});
    co_await pod_.job_ad.mark_as_unsaved();
  }

  task<> run_containers() {
    pod_.job_ad.start(std::bind_front(&container_manager::kill_for_daemon, &containers_));
    link_.start();
    co_await await_cluster_network();
    if (has_given_up()) co_return;
    if (const auto written = write_network_files(*job_, pod_.sandbox.network); !written)
      co_return blame_machine(written.error().message);
    co_await await_special_files();
    co_await await_tokens();
    if (has_given_up()) co_return;
    co_await await_refresh();
    if (job_->plan.gang_timeout > 0) co_await await_gang();
    if (lifecycle::has_storage_limit(job_->plan))
      tasks_.supervise("the pod's storage limits", [this] { return enforce_storage_limits(&pod_, &containers_); });
    while (!has_given_up()) {
      // A resize can bring the pod's first limit.
      if (job_->plan.memory_limit > 0 && !std::exchange(limits_pod_memory_, true))
        tasks_.supervise("the pod's memory limit", [this] { return enforce_pod_memory_limit(&pod_, &containers_); });
      containers_.sync();
      if (containers_.fsm().finished()) break;
      publish();
      co_await wake_.wait_until(containers_.next_wake());
    }
  }

  /// The cause may lie with this machine or with the daemon, so the job moves on however often it has done so before.
  task<> await_or_requeue(std::function<std::string()> why_not_ready, duration timeout) {
    const auto began = steady_now();
    for (auto why = why_not_ready(); !why.empty() && !is_stop_requested_; why = why_not_ready()) {
      if (steady_now() >= began + timeout) {
        requeue_reason_ = cat("on ", job_->machine, ", ", why);
        co_return;
      }
      const bool is_worth_telling = steady_now() >= began + usual_link_delay;
      if (is_worth_telling) {
        containers_.wait_for_sandbox(why);
        publish();
      }
      co_await wake_.wait_until(began + (is_worth_telling ? timeout : usual_link_delay));
    }
  }

  task<> await_cluster_network() {
    auto* const cluster = pod_.sandbox.network.cluster();
    if (cluster == nullptr) co_return;
    const auto changes = cluster->on_change([this] { wake_.notify(); });
    const auto why_not_ready = [cluster]() -> std::string {
      const auto cause = cluster->why_not_ready();
      return cause.empty() ? "" : "the pod's network is not ready: " + cause;
    };
    co_await await_or_requeue(why_not_ready, network_timeout);
  }

  /// A host path that is still no socket or device afterwards fails the containers that mount it.
  task<> await_special_files() {
    const auto deadline = std::min(steady_now() + special_file_timeout, containers_.next_wake());
    while (!is_stop_requested_ && steady_now() < deadline) {
      const auto why = missing_special_file(job_->plan);
      if (why.empty()) break;
      containers_.wait_for_sandbox(why);
      publish();
      co_await wake_.wait_until(steady_now() + 1s);
    }
  }

  /// The daemon puts them into the plan meanwhile, so the job's next attempt needs no link.
  task<> await_tokens() {
    const auto why_not_ready = [this]() -> std::string {
      if (link_.has_tokens()) return {};
      const auto& cause = link_.error_message();
      return cat("the pod's tokens have not come over its link", cause.empty() ? "" : ": ", cause);
    };
    return await_or_requeue(why_not_ready, token_timeout);
  }

  /// After a long time in the queue, the first pull and the first container must not get the plan's credentials.
  task<> await_refresh() {
    const auto refresh_after = job_->plan.refresh_after;
    if (refresh_after == 0 || containers_.now() < refresh_after) co_return;
    const auto deadline = steady_now() + refresh_timeout;
    while (!link_.is_refresh_over() && !is_stop_requested_ && steady_now() < deadline) {
      publish();
      co_await wake_.wait_until(deadline);
    }
  }

  task<> await_gang() {
    tasks_.supervise("the gang's pulls", [this] { return barrier_.pull_images(); }, never_restarted);
    // The pod's deadline is all that can be due.
    while (barrier_.stage() != journal::barrier_stage::passed && !is_stop_requested_ &&
           steady_now() < containers_.next_wake()) {
      barrier_.follow_link(link_.error_message(), steady_now());
      requeue_reason_ = barrier_.requeue_reason();
      if (has_given_up()) co_return;
      containers_.wait_for_sandbox(barrier_.message());
      publish();
      co_await wake_.wait_until(steady_now() + 1s);
    }
  }

  task<> stage_out() {
    co_await pod_.job_ad.mark_as_finished();
    publish();
    io::kill_descendants();
    if (const auto filled = fill_outbox(*job_); !filled) co_return give_up(journal::stage_out_failed, filled.error());
    if (!is_stop_requested_) tasks_.supervise("the upload", [this] { return upload(); }, never_restarted);
    while (output_ == journal::delivery::pending && !is_stop_requested_) co_await wake_.wait_until();
    has_abandoned_output_ = output_ == journal::delivery::pending;
    if (has_abandoned_output_) empty_outbox(*job_);
  }

  task<> upload() {
    const bool has_arrived = co_await upload_outbox(job_);
    output_ = has_arrived ? journal::delivery::arrived : journal::delivery::left_to_htcondor;
    wake_.notify();
  }

  task<> publish_end() {
    has_ended_ = true;
    // Before the journal is flushed, which can take longer than HTCondor waits.
    pod_.sandbox.memory.reset();
    publish();
    co_await pod_.job_ad.send_last_state();
    co_await pod_.journal.flush();
    co_await link_.finish();
  }

  /// Ends all tasks, each before those that it uses.
  task<> clean_up() {
    co_await tasks_.cancel_and_join();
    co_await link_.stop_tasks();
    co_await containers_.stop_tasks();
    co_await pod_.run_tasks.cancel_and_join();
    co_await pod_.job_ad.stop_tasks();
    co_await pod_.sandbox.network.stop();
    // Only this namespace can remove what root has given to other users.
    if (pod_.sandbox.has_subordinate_ids()) {
      io::kill_descendants();
      (void)io::remove_tree(job_->work_path(""));
    }
    co_await pod_.journal.stop_tasks();
  }

  /// HTCondor is stopping the job.
  void interrupt() {
    is_stop_requested_ = true;
    if (!containers_.fsm().interrupted()) tasks_.spawn("the grace period", read_deletion_grace(containers_.now()));
    containers_.interrupt();
    if (const auto seconds = std::exchange(early_grace_, std::nullopt)) set_grace(*seconds);
    wake_.notify();
  }

  /// The link may bring a delete's grace period before HTCondor's signal, or with a second delete long after.
  /// HTCondor would cut short one that is longer than the plan's, so then the signal comes only when that much is left.
  void set_grace(int seconds) {
    if (containers_.fsm().interrupted()) {
      containers_.shorten_grace(containers_.now(), seconds);
    } else if (seconds > job_->plan.grace_period) {
      is_stop_requested_ = true;
      containers_.interrupt(seconds);
    } else {
      early_grace_ = seconds;
    }
    wake_.notify();
  }

  task<> read_deletion_grace(timestamp interrupted_at) {
    const auto seconds = co_await job_ad_sync::deletion_grace();
    if (seconds) containers_.shorten_grace(interrupted_at, *seconds);
    wake_.notify();
  }

  /// A byte stands for SIGTERM, and the end of the stream for SIGKILL.
  task<> watch_parent(io::stream parent) {
    for (;;) {
      const auto bytes = co_await parent.read();
      if (bytes.empty()) break;
      interrupt();
    }
    co_await io::throw_if_cancelled();
    io::kill_descendants();
    pod_.sandbox.memory.reset();
    _exit(128 + SIGKILL);
  }

  [[nodiscard]] bool has_given_up() const { return !failure_.empty() || !requeue_reason_.empty(); }

  void give_up(std::string_view reason, const error& cause) {
    failure_reason_ = reason;
    failure_ = cause.message;
  }

  void blame_machine(const std::string& message) {
    if (!may_try_another_machine(*job_)) failure_ = message;
    if (failure_.empty()) requeue_reason_ = cat(job_->machine, " cannot run the pod: ", one_line(message));
  }

  void add_notices(const strings& notices) {
    for (const auto& notice : notices) {
      const bool is_new = !std::ranges::contains(notices_, notice);
      if (is_new && notices_.size() < max_notices) notices_.push_back(one_line(notice, 300));
    }
  }

  /// Writes the pod's state to the journal and the job's ad, if it has changed.
  void publish() {
    const auto& fsm = containers_.fsm();
    const bool is_interrupted = fsm.interrupted() || has_abandoned_output_;
    const bool has_completed = has_ended_ && fsm.finished() && !is_interrupted;
    journal::snapshot state{.at = published_.at,
                            .containers = fsm.states(),
                            .machine = job_->machine,
                            .address = job_->address,
                            .interrupted = is_interrupted,
                            .done = has_completed || !failure_.empty(),
                            .barrier = barrier_.stage(),
                            .output = output_,
                            .failure = failure_,
                            .failure_reason = failure_reason_,
                            .requeued = requeue_reason_,
                            .restored = restored_,
                            .notices = notices_,
                            .link_error = link_.error_message(),
                            .pull_milliseconds = pod_.images.pull_milliseconds(),
                            .ports = containers_.port_holders(),
                            .updates = pod_.updates.state()};
    if (!requeue_reason_.empty()) state.containers.clear();
    if (state == published_) return;
    published_ = pod_.journal.add_state(std::move(state));
    pod_.job_ad.publish(published_);
  }

  const job* job_;
  io::auto_reset_event wake_;
  pod_context pod_;
  container_manager containers_;
  gang_barrier barrier_;
  link_client link_;
  strings notices_;
  std::string failure_;         // why the pod as a whole has failed
  std::string failure_reason_;  // the same as the pod's status.reason
  std::string requeue_reason_;  // why the job goes back to the queue
  bool limits_pod_memory_ = false;
  bool is_stop_requested_ = false;
  std::optional<int> early_grace_;  // in seconds, from a delete whose signal has not come yet
  bool is_deleted_ = false;         // as far as the link has told
  bool has_ended_ = false;
  std::string restored_;
  journal::delivery output_ = journal::delivery::pending;
  bool has_abandoned_output_ = false;  // the job was stopped during the upload
  journal::snapshot published_;
  subscription connection_limit_;
  io::task_group tasks_;
};

}  // namespace

int supervise(job& self, io::file streamed, io::stream starter, io::stream parent) {
  supervisor pod(self, std::move(streamed), std::move(starter));
  return io::run(pod.run(std::move(parent)));
}

}  // namespace interlink::runner
