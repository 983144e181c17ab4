#include "daemon/frontends/kubelet/pods/bound_pod_fsm.hpp"

#include <algorithm>

#include "daemon/frontends/kubelet/status/conditions.hpp"

namespace interlink::kubelet {
namespace {

constexpr duration min_pod_retry_delay = 250ms;
constexpr duration max_pod_retry_delay = 15s;
/// A refusal can also end with an edit of the Node, of a ConfigMap or of the schedd's rules, which comes with no event.
constexpr duration min_refusal_delay = 10s;
constexpr duration max_refusal_delay = 5min;

/// After a conflict or a 404, the watch brings what has happened.
bool is_overtaken(const error& cause) { return cause.kind == fault::conflict || cause.kind == fault::not_found; }

/// Whether all that the status says is that the pod is on its way into HTCondor's queue, or waits there.
bool only_awaits_its_turn(const pods::pod_status& status) {
  const bool is_blocked =
      std::ranges::contains(status.containers, pods::job_wait::blocked, &pods::container_status::waits_for);
  const bool has_news = is_blocked || status.deleted || status.failure || !status.notices.empty();
  return status.phase == pods::pod_phase::pending && status.machine.empty() && !has_news;
}

}  // namespace

/// One step: takes an event, changes the pod and collects the actions.
class bound_pod_fsm::transition {
 public:
  transition(bound_pod_fsm& pod, const pod_context& context, pod_actions& actions)
      : pod_(pod), object_(pod.object_), context_(context), actions_(actions) {}

  void on(pod_event::object_changed& changed) {
    const bool has_new_deadline = !object_.uid.empty() && changed.object.deadline != object_.deadline;
    if (has_new_deadline && context_.known.has_record && !context_.takes_updates)
      emit_warning("UpdateNotApplied", cat("activeDeadlineSeconds stays as it was", since_it_takes_no_updates));
    const bool was_refused = pod_.refusal_delay_ > duration::zero();
    if (was_refused && changed.object.edit_hash != object_.edit_hash) retry_after({});
    pod_.object_ = std::move(changed.object);
    actions_.queue_sync = true;
  }

  void on(pod_event::sync& turn) {
    const auto known = knowledge();
    // The end of the start brings another sync.
    if (is_starting() && !known.has_record) return;
    pod_.needs_polling_ = !known.has_record && (known.predecessor_lingers || known.may_have_unlisted_job);
    switch (next_step(object_, known)) {
      case kubelet::step::none: return;
      case kubelet::step::start: return queue_start();
      case kubelet::step::publish: return publish_record(turn);
      case kubelet::step::stop: return stop();
      case kubelet::step::give_up: return publish_final_status();
      case kubelet::step::release: return release();
    }
  }

  void on(const pod_event::start& /*turn*/) {
    if (!continues_start(stage::start_queued)) return;
    if (!object_.unreadable.empty())
      return fail_start({cat("the node cannot read this pod: ", object_.unreadable), fault::malformed});
    begin(stage::reading_object, pod_call::kind::read_object);
  }

  void on(const pod_event::object_read& read) {
    if (!continues_start(stage::reading_object)) return;
    if (!read.uid && read.uid.error().kind != fault::not_found)
      return fail_start({"cannot read the pod: " + read.uid.error().message, fault::unavailable});
    const bool has_gone = !read.uid || *read.uid != object_.uid;
    if (has_gone) return end_start();
    begin(stage::admitting, pod_call::kind::admit);
    actions_.call->is_in_bulk = may_mark_in_lease();
  }

  void on(const pod_event::admitted& admitted) {
    if (!continues_start(stage::admitting)) return;
    if (!admitted.pull_secret_errors) return fail_start(admitted.pull_secret_errors.error());
    for (const auto& message : *admitted.pull_secret_errors) emit_warning("FailedToRetrieveImagePullSecret", message);
    // With a mark in the cluster, a pod cannot run a second time even if the data directory is lost.
    pod_.is_marked_by_this_run_ = true;
    if (may_mark_in_lease()) return begin(stage::marking, pod_call::kind::mark_in_lease);
    mark_object();
  }

  void on(const pod_event::lease_marked& marked) {
    if (!continues_start(stage::marking)) return;
    if (!marked.outcome) return mark_object();
    begin(stage::creating_record, pod_call::kind::create_record);
  }

  void on(pod_event::status_written& written) {
    if (written.stored) {
      pod_.altered_write_.reset();
      if (*written.stored != written.sent)
        pod_.altered_write_ = std::make_unique<altered_write>(std::move(written.sent), std::move(*written.stored));
    }
    const auto outcome = written.stored.transform([](const published_status& /*status*/) {});
    switch (written.purpose) {
      case write_purpose::sync:
      case write_purpose::final_status: return end_sync(outcome);
      case write_purpose::mark: return end_marking(outcome);
      case write_purpose::start_failure: return end_publishing_failure(outcome);
    }
  }

  void on(const pod_event::record_created& created) {
    if (!continues_start(stage::creating_record)) return;
    if (!created.outcome) return fail_start(created.outcome.error());
    end_start();
  }

  void on(const pod_event::object_deleted& deleted) {
    if (deleted.outcome) pod_.stage_ = stage::released;
    end_sync(deleted.outcome);
  }

  void on(pod_event::record_forgotten& forgotten) {
    pod_.last_status_ = std::make_unique<pods::pod_status>(std::move(forgotten.last));
    actions_.queue_sync = true;
  }

  void on(const pod_event::retry_due& /*due*/) {
    pod_.awaits_retry_ = false;
    actions_.queue_sync = true;
  }

  void on(const pod_event::config_reloaded& /*reloaded*/) {
    const bool was_refused = std::exchange(pod_.refusal_delay_, {}) > duration::zero();
    if (was_refused) retry_after({});
  }

  void on(const pod_event::start_aborted& aborted) {
    if (pod_.stage_ == stage::publishing_failure) return end_start();
    if (is_starting() && continues_start(pod_.stage_)) fail_start(aborted.cause);
  }

  void on(const pod_event::sync_aborted& /*aborted*/) { retry_with_backoff(); }

 private:
  [[nodiscard]] local_knowledge knowledge() const {
    auto known = context_.known;
    // A second delete may shorten the grace period.
    known.is_stopping = context_.record_is_deleted && pod_.grace_period_ == object_.deletion_grace;
    if (pod_.is_marked_by_this_run_) known.may_have_unlisted_job = false;
    return known;
  }

  [[nodiscard]] bool is_starting() const {
    return pod_.stage_ >= stage::start_queued && pod_.stage_ <= stage::publishing_failure;
  }

  void begin(stage next, pod_call::kind call) {
    pod_.stage_ = next;
    actions_.call = pod_call{.type = call};
  }

  void emit_warning(std::string reason, std::string message) {
    actions_.events.push_back({true, std::move(reason), std::move(message)});
  }

  void retry_after(duration delay, bool has_jitter = false) {
    pod_.awaits_retry_ = true;
    actions_.retry = {delay, has_jitter};
  }

  void retry_with_backoff() {
    if (pod_.awaits_retry_) return;
    pod_.retry_delay_ = std::clamp(2 * pod_.retry_delay_, min_pod_retry_delay, max_pod_retry_delay);
    retry_after(pod_.retry_delay_, true);
  }

  // The start.

  void queue_start() {
    if (pod_.awaits_retry_) return;
    pod_.stage_ = stage::start_queued;
    actions_.queue_start = true;
  }

  /// Whether the start is at this stage and is to go on. Anything may have changed during the last call.
  bool continues_start(stage expected) {
    if (pod_.stage_ != expected) return false;
    if (context_.holds_lease && next_step(object_, knowledge()) == kubelet::step::start) return true;
    end_start();
    return false;
  }

  /// A write to the object fails if the cache is outdated, and one to the Lease does not. So the cache must not lack
  /// anything that a daemon has written to the pod.
  [[nodiscard]] bool may_mark_in_lease() const {
    const bool is_untouched = object_.start_time == 0 && context_.known.lease_mark.empty() && !pod_.has_sent_a_status_;
    const auto& marks = *context_.marks;
    return context_.is_in_a_burst && is_untouched && marks.is_of_this_term(object_.version) && marks.has_room();
  }

  void mark_object() {
    pod_.stage_ = stage::marking;
    write(write_purpose::mark, waiting_status(object_, "ContainerCreating", ""), context_.known.instance);
    const bool is_marked_already = !actions_.call;
    if (is_marked_already) begin(stage::creating_record, pod_call::kind::create_record);
  }

  void end_marking(const result<>& outcome) {
    if (!continues_start(stage::marking)) return;
    if (outcome) return begin(stage::creating_record, pod_call::kind::create_record);
    if (outcome.error().kind == fault::conflict) return end_start();
    fail_start({"cannot write the pod's status: " + outcome.error().message, fault::unavailable});
  }

  void fail_start(const error& cause) {
    if (lacks_a_volume(cause)) emit_warning("FailedMount", cause.message);
    if (is_container_config_error(cause)) emit_warning("Failed", cause.message);
    if (is_refusal(cause)) {
      if (pod_.refusal_delay_ == duration::zero()) actions_.warning = "refused: " + cause.message;
      pod_.refusal_delay_ = std::clamp(2 * pod_.refusal_delay_, min_refusal_delay, max_refusal_delay);
      // Only a try notices that the deadline has passed, so a pod with one keeps the usual pace.
      if (object_.deadline == 0) retry_after(pod_.refusal_delay_);
    }
    pod_.stage_ = stage::publishing_failure;
    publish(write_purpose::start_failure, status_after_failed_start(object_, cause, context_.now),
            marked_by(object_, context_.known));
    if (!actions_.call) end_start();
  }

  void end_publishing_failure(const result<>& outcome) {
    if (pod_.stage_ != stage::publishing_failure) return;
    if (!outcome) {
      // The next try is not to wait as long as after a refusal that the pod's owner can see.
      pod_.awaits_retry_ = false;
      if (!context_.api_is_failing) warn_of_failed_write(outcome.error());
    }
    end_start();
  }

  void end_start() {
    pod_.stage_ = stage::idle;
    actions_.queue_sync = true;
    if (!context_.known.has_record) return retry_with_backoff();
    pod_.retry_delay_ = {};
    pod_.refusal_delay_ = {};
  }

  // The status.

  /// Makes no call if the object has this status already.
  void write(write_purpose purpose, const pods::pod_status& status, std::string_view instance) {
    auto desired = status_to_publish(object_, object_.published, status, instance, context_.now);
    if (desired == object_.published) return;
    const auto& altered = pod_.altered_write_;
    if (altered && altered->sent == desired && altered->stored == object_.published) return;
    pod_.has_sent_a_status_ = true;
    actions_.call = pod_call{.type = pod_call::kind::write_status, .purpose = purpose, .status = std::move(desired)};
  }

  /// `write`, with the events for what is new in the status.
  void publish(write_purpose purpose, const pods::pod_status& status, std::string_view instance) {
    auto events = pod_.events_.generate(object_, status);
    // What has happened while the daemon was away is in the status, and an event must not come twice.
    if (!std::exchange(pod_.skips_next_events_, false)) std::ranges::move(events, std::back_inserter(actions_.events));
    write(purpose, status, instance);
  }

  void publish_record(pod_event::sync& turn) {
    auto status = std::move(turn.status).value();
    if (only_awaits_its_turn(status)) {
      // The end of the start brings another sync, and one write then has the job too.
      if (pod_.stage_ == stage::creating_record) return;
      actions_.postpone_sync = turn.yields_to_a_burst;
      if (actions_.postpone_sync) return;
    }
    pod_.needs_polling_ = turn.status_needs_polling;
    if (would_be_replaced(object_, status)) {
      auto& publish_at = pod_.publish_failure_at_;
      if (publish_at == 0) publish_at = context_.replacements->record_failure(object_, context_.now);
      if (context_.now < publish_at) {
        status = status_in_backoff(std::move(status), publish_at);
        retry_after(duration(publish_at - context_.now));
      }
    }
    publish(write_purpose::sync, status, context_.known.instance);
  }

  void publish_final_status() {
    const auto why = object_.deletion_grace ? "the pod was deleted" : context_.why_no_record;
    publish(write_purpose::final_status, final_status(object_, pod_.last_status_.get(), why, context_.now),
            marked_by(object_, context_.known));
  }

  void warn_of_failed_write(const error& cause) {
    if (!is_overtaken(cause)) actions_.warning = "the API server refuses a write: " + cause.message;
  }

  void end_sync(const result<>& outcome) {
    if (outcome) return;
    // While the API server is away, all pods wait. While it is not, the error may be this pod's alone.
    if (outcome.error().kind == fault::unavailable && context_.api_is_failing) {
      actions_.call = pod_call{.type = pod_call::kind::pause};
      actions_.queue_sync = true;
      return;
    }
    warn_of_failed_write(outcome.error());
    retry_with_backoff();
  }

  // The deletion.

  void stop() {
    // HTCondor passes nothing on to a job that it is removing.
    if (pod_.grace_period_ && !context_.has_link)
      emit_warning("UpdateNotApplied", "the first delete's grace period holds, since the pod has no link");
    pod_.grace_period_ = object_.deletion_grace;
    begin(stage::stopping, pod_call::kind::delete_record);
    actions_.call->grace_period = pod_.grace_period_;
    actions_.queue_sync = true;
  }

  void release() {
    if (!object_.is_terminal) publish_final_status();
    // The response to that write brings the next sync.
    if (actions_.call) return;
    // With no grace period left, only a finalizer keeps the object.
    if (pod_.stage_ == stage::released || object_.deletion_grace == 0) return;
    actions_.call = pod_call{.type = pod_call::kind::delete_object};
  }

  bound_pod_fsm& pod_;
  const bound_pod& object_;
  const pod_context& context_;
  pod_actions& actions_;
};

pod_actions bound_pod_fsm::step(pod_event::any happened, const pod_context& context) {
  pod_actions actions;
  std::visit([&](auto& each) { transition(*this, context, actions).on(each); }, happened);
  return actions;
}

}  // namespace interlink::kubelet
