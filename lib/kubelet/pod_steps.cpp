#include "base/log.hpp"
#include "kubelet/pod_keeper.hpp"
#include "kubelet/status.hpp"

namespace interlink::kubelet {
namespace {

constexpr duration pause_in_an_outage = 1s;

std::string path_of_pod(const bound_pod& pod) { return apiserver::path_of(pod.space, "pods", pod.name); }

json::object shown_of(const bound_pod& pod) { return parse_json(pod.shown).value_or(json::object()).as_object(); }

bool has_missed_its_deadline(const bound_pod& pod, timestamp now) {
  const json::value shown = shown_of(pod);
  const auto start_time = parse_time(field(shown, "")["startTime"].text());
  return pod.deadline > 0 && start_time && now >= *start_time + (pod.deadline * one_second);
}

}  // namespace

local_knowledge pod_keeper::knowledge_of(const kept_pod& pod) const {
  const auto& uid = pod.object.uid;
  local_knowledge known{.instance = node_->instance(),
                        .was_dropped = pods_->has_dropped(uid),
                        .predecessor_lingers = node_->has_predecessors()};
  if (const auto* record = pods_->find(uid)) {
    const auto phase = pods::phase_of(*record, wall_now());
    known.has_record = true;
    known.has_result = phase == pods::pod_phase::succeeded || phase == pods::pod_phase::failed;
    // A second delete may shorten the grace period.
    known.is_stopping = record->is_deleted() && pod.grace_passed_on == pod.object.deletion_grace;
  }
  return known;
}

task<> pod_keeper::sync(std::string uid) {
  co_await node_->await_tenure();
  auto* pod = kept(uid);
  if (pod == nullptr) co_return;
  const auto known = knowledge_of(*pod);
  if (pod->is_starting && !known.has_record) co_return;
  pod->needs_another_look = !known.has_record && known.predecessor_lingers;

  const auto done = co_await take_step(uid, next_step(pod->object, known));
  if (done) co_return;
  if (done.error().kind == fault::unavailable) {
    co_await os::sleep_for(os::with_jitter(pause_in_an_outage));
    co_return syncs_.add(uid);
  }
  // After a conflict or a 404, the watch brings what has happened.
  const bool is_overtaken = done.error().kind == fault::refused || done.error().kind == fault::not_found;
  pod = kept(uid);
  if (pod == nullptr) co_return;
  if (!is_overtaken) log::warning("pod ", uid, ": the API server refuses a write: ", done.error().message);
  pod->needs_another_look = true;
  pod->retry_at = steady_now() + pod->retries.next();
}

task<result<>> pod_keeper::take_step(std::string uid, step next) {
  auto* const pod = kept(uid);
  switch (next) {
    case step::none: break;
    case step::start:
      pod->is_starting = steady_now() >= pod->retry_at;
      pod->needs_another_look = !pod->is_starting;
      if (pod->is_starting) starts_.add(uid);
      break;
    case step::show:
      pod->needs_another_look = pods::depends_on_surroundings(*pods_->find(uid));
      co_return co_await show(uid, *pods_->status(uid, pod->object.containers), true);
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

task<result<>> pod_keeper::show(std::string uid, pods::pod_status status, bool is_taken) {
  auto* const pod = kept(uid);
  const auto news = pod->events.tell(pod->object, status);
  // What has happened while the daemon was away shows in the status, and an event must not come twice.
  if (!std::exchange(pod->was_running_before, false)) {
    for (const auto& each : news) record(uid, each);
  }
  return write_status(std::move(uid), std::move(status), is_taken, false);
}

task<result<>> pod_keeper::write_status(std::string uid, pods::pod_status status, bool is_taken,
                                        bool only_if_unchanged) {
  auto* pod = kept(uid);
  const auto shown = shown_of(pod->object);
  const auto instance = is_taken ? node_->instance() : pod->object.taken_by.str();
  const auto wanted = reading([&] { return status_to_show(pod->object, shown, status, instance, wall_now()); });
  if (!wanted) co_return std::unexpected(wanted.error());
  if (*wanted == shown) co_return result<>();
  const auto wanted_text = to_text(*wanted);
  if (pod->written == stable_hash(wanted_text + pod->object.shown)) co_return result<>();

  auto patch = status_patch(uid, shown, *wanted);
  if (only_if_unchanged) patch["metadata"].get_object()["resourceVersion"] = cat(pod->object.version);
  const auto answer = co_await statuses_.patch(path_of_pod(pod->object) + "/status", patch);
  if (!answer) co_return std::unexpected(answer.error());
  take_answer(*answer);
  pod = kept(uid);
  const auto outcome = reading([&] { return to_text(owned_part(field(*answer, ""))); });
  if (pod != nullptr) pod->written = stable_hash(wanted_text + outcome.value_or(""));
  co_return result<>();
}

task<result<>> pod_keeper::show_the_end(std::string uid) {
  const auto* const pod = kept(uid);
  const auto why = pod->object.deletion_grace ? "the pod was deleted" : pods_->why_unknown(uid);
  auto status = final_status(pod->object, pod->last.get(), why, wall_now());
  return show(std::move(uid), std::move(status), false);
}

task<result<>> pod_keeper::release(std::string uid) {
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

bool pod_keeper::may_start(const std::string& uid) {
  const auto* const pod = kept(uid);
  return pod != nullptr && node_->has_tenure() && next_step(pod->object, knowledge_of(*pod)) == step::start;
}

/// `fault::refused` means that the pod has changed meanwhile.
task<result<admitted_pod>> pod_keeper::prepare(std::string uid) {
  const auto turn = co_await preparing_.acquire();
  const auto overtaken = fail("the pod has changed", fault::refused);
  if (!may_start(uid)) co_return overtaken;
  auto object = co_await supplies_.get(path_of_pod(*find(uid)));
  if (!object && object.error().kind == fault::not_found) co_return overtaken;
  if (!object) co_return fail("cannot read the pod: " + object.error().message, fault::unavailable);
  take_answer(*object);
  const bool is_a_namesake = reading([&] { return kube::read_uid(field(*object, "")); }) != uid;
  if (is_a_namesake || !may_start(uid)) co_return overtaken;

  auto admitted = co_await admit(&supplies_, site_, &services_, std::move(*object));
  if (!admitted) co_return admitted;
  if (!may_start(uid)) co_return overtaken;
  // With this mark on its object, a pod cannot run a second time even if the data folder is lost.
  const auto marked = co_await write_status(uid, waiting_status(*find(uid), "ContainerCreating", ""), true, true);
  if (!marked && marked.error().kind == fault::refused) co_return overtaken;
  if (!marked) co_return fail("cannot write the pod's status: " + marked.error().message, fault::unavailable);
  co_return admitted;
}

task<result<>> pod_keeper::show_obstacle(std::string uid, const error& cause) {
  const auto& pod = *find(uid);
  const bool may_pass = cause.kind == fault::not_found || cause.kind == fault::unavailable;
  if (!may_pass) {
    log::warning("pod ", uid, ": refused: ", cause.message);
    return show(std::move(uid), refused_status("PodRefused", cause.message), false);
  }
  if (has_missed_its_deadline(pod, wall_now())) {
    const auto why = "the pod's deadline (activeDeadlineSeconds) passed while it was waiting: " + cause.message;
    return show(std::move(uid), refused_status("DeadlineExceeded", why), false);
  }
  const bool is_missing = cause.kind == fault::not_found;
  const bool lacks_a_volume = is_missing && cause.message.starts_with("pod.spec.volumes");
  const auto* const reason = is_missing && !lacks_a_volume ? "CreateContainerConfigError" : "ContainerCreating";
  if (is_missing) record(uid, {true, lacks_a_volume ? "FailedMount" : "Failed", cause.message});
  return show(std::move(uid), waiting_status(pod, reason, cause.message), false);
}

task<> pod_keeper::start_pod(std::string uid) {
  std::optional<error> obstacle;
  auto admitted = co_await prepare(uid);
  const bool is_overtaken = !admitted && admitted.error().kind == fault::refused;
  if (!admitted && !is_overtaken) obstacle = admitted.error();

  if (admitted && may_start(uid)) {
    for (const auto& problem : admitted->pull_problems) record(uid, {true, "FailedToRetrieveImagePullSecret", problem});
    const auto job = co_await pods_->create(std::move(admitted->spec), std::move(admitted->plan));
    if (job) log::info("pod ", uid, ": created", job->empty() ? ", with no job yet" : " as job ", *job);
    if (!job) obstacle = job.error();
  }
  if (obstacle && may_start(uid)) co_await show_obstacle(uid, *obstacle);

  auto* const pod = kept(uid);
  if (pod == nullptr) co_return;
  pod->is_starting = false;
  if (pods_->find(uid) == nullptr) pod->retry_at = steady_now() + pod->retries.next();
  syncs_.add(uid);
}

}  // namespace interlink::kubelet
