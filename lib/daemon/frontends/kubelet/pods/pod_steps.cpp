#include "common/util/log.hpp"
#include "daemon/frontends/kubelet/pods/pod_controller.hpp"
#include "daemon/frontends/kubelet/status/status.hpp"

namespace interlink::kubelet {
namespace {

constexpr duration pause_in_an_outage = 1s;

json::object shown_of(const bound_pod& pod) { return parse_json(pod.shown).value_or(json::object()).as_object(); }

}  // namespace

local_knowledge pod_controller::knowledge_of(const kept_pod& pod) const {
  const auto& uid = pod.object.uid;
  local_knowledge known{.instance = node_->instance(),
                        .was_dropped = pods_->has_dropped(uid),
                        .predecessor_lingers = node_->has_predecessors(),
                        .may_have_unlisted_job = !pod.is_marked_by_this_run && !pods_->has_listed_jobs()};
  if (const auto* record = pods_->find(uid)) {
    const auto phase = pods::phase_of(*record, wall_now());
    known.has_record = true;
    known.has_result = phase == pods::pod_phase::succeeded || phase == pods::pod_phase::failed;
    // A second delete may shorten the grace period.
    known.is_stopping = record->is_deleted() && pod.grace_passed_on == pod.object.deletion_grace;
  }
  return known;
}

task<> pod_controller::sync(std::string uid) {
  co_await node_->await_lease();
  auto* pod = kept(uid);
  if (pod == nullptr) co_return;
  const auto known = knowledge_of(*pod);
  if (pod->is_starting && !known.has_record) co_return;
  pod->needs_another_look = !known.has_record && (known.predecessor_lingers || known.may_have_unlisted_job);

  const auto done = co_await take_step(uid, next_step(pod->object, known));
  if (done) co_return;
  // While the API server is away, this holds back all pods. While it is not, the trouble may be this pod's alone.
  if (done.error().kind == fault::unavailable && server_->is_failing()) {
    co_await io::sleep_for(io::with_jitter(pause_in_an_outage));
    co_return syncs_.add(uid);
  }
  // After a conflict or a 404, the watch brings what has happened.
  const bool is_overtaken = done.error().kind == fault::conflict || done.error().kind == fault::not_found;
  if (!is_overtaken) log::warning("pod ", uid, ": the API server refuses a write: ", done.error().message);
  retry_later(uid);
}

task<result<>> pod_controller::take_step(std::string uid, step next) {
  auto* const pod = kept(uid);
  switch (next) {
    case step::none: break;
    case step::start:
      pod->is_starting = !retries_.contains(uid);
      if (pod->is_starting) starts_.add(uid);
      break;
    case step::show: co_return co_await show_record(uid);
    case step::stop: {
      // HTCondor passes nothing on to a job that it is removing.
      if (pod->grace_passed_on && !links_->is_up(uid))
        record(uid, {true, "UpdateNotApplied", "the first delete's grace period holds, since the pod has no link"});
      pod->grace_passed_on = pod->object.deletion_grace;
      log::info("pod ", uid, ": deleted");
      syncs_.add(uid);
      const auto removed = co_await pods_->remove(uid, pod->grace_passed_on);
      // The job is removed all the same, and after a restart the object still asks for that.
      if (!removed) log::warning("pod ", uid, ": ", removed.error().message);
      break;
    }
    case step::give_up: co_return co_await show_the_end(uid);
    case step::release: co_return co_await release(uid);
  }
  co_return result<>();
}

task<result<>> pod_controller::show_record(std::string uid) {
  auto* const pod = kept(uid);
  auto status = pods_->status(uid, pod->object.containers).value();
  pod->needs_another_look = pods::depends_on_context(*pods_->find(uid));
  if (would_be_replaced(pod->object, status)) {
    const auto now = wall_now();
    if (pod->failure_shown_from == 0) pod->failure_shown_from = replacements_.note_failure(pod->object, now);
    if (now < pod->failure_shown_from) {
      status = status_in_backoff(std::move(status), pod->failure_shown_from);
      retries_.set(pod->object.namespace_name, uid, steady_now() + duration(pod->failure_shown_from - now));
    }
  }
  return show(std::move(uid), std::move(status), true);
}

task<result<>> pod_controller::show(std::string uid, pods::pod_status status, bool is_taken) {
  auto* const pod = kept(uid);
  const auto news = pod->events.tell(pod->object, status);
  // What has happened while the daemon was away shows in the status, and an event must not come twice.
  if (!std::exchange(pod->was_running_before, false)) {
    for (const auto& each : news) record(uid, each);
  }
  return write_status(std::move(uid), std::move(status), is_taken, false);
}

task<result<>> pod_controller::write_status(std::string uid, pods::pod_status status, bool is_taken,
                                            bool only_if_unchanged) {
  auto* pod = kept(uid);
  const auto shown = shown_of(pod->object);
  const auto instance = is_taken ? node_->instance() : pod->object.taken_by.str();
  const auto wanted = try_parse([&] { return status_to_show(pod->object, shown, status, instance, wall_now()); });
  if (!wanted) co_return std::unexpected(wanted.error());
  if (*wanted == shown) co_return result<>();
  const auto wanted_text = to_text(*wanted);
  if (pod->written == stable_hash(wanted_text + pod->object.shown)) co_return result<>();

  auto patch = status_patch(uid, shown, *wanted);
  if (only_if_unchanged) patch["metadata"].as_object()["resourceVersion"] = cat(pod->object.version);
  const auto answer = co_await statuses_.patch(path_of_pod(pod->object) + "/status", patch);
  if (!answer) co_return std::unexpected(answer.error());
  take_answer(*answer);
  pod = kept(uid);
  const auto outcome = try_parse([&] { return to_text(owned_part(field(*answer, ""))); });
  if (pod != nullptr) pod->written = stable_hash(wanted_text + outcome.value_or(""));
  co_return result<>();
}

task<result<>> pod_controller::show_the_end(std::string uid) {
  const auto* const pod = kept(uid);
  const auto why = pod->object.deletion_grace ? "the pod was deleted" : pods_->why_unknown(uid);
  auto status = final_status(pod->object, pod->last.get(), why, wall_now());
  return show(std::move(uid), std::move(status), false);
}

task<result<>> pod_controller::release(std::string uid) {
  if (!kept(uid)->object.is_terminal) {
    const auto shown = co_await show_the_end(uid);
    if (!shown) co_return shown;
  }
  auto* pod = kept(uid);
  // With no grace period left, only a finalizer keeps the object.
  if (pod == nullptr || pod->is_released || pod->object.deletion_grace == 0) co_return result<>();
  const json::object at_once{{"gracePeriodSeconds", 0}, {"preconditions", json::object{{"uid", uid}}}};
  const auto removed = co_await statuses_.remove(path_of_pod(pod->object), at_once);
  pod = kept(uid);
  if (pod != nullptr) pod->is_released = removed.has_value();
  co_return removed.transform([](const json::value& /*object*/) {});
}

}  // namespace interlink::kubelet
