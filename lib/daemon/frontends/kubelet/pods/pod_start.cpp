#include "common/util/log.hpp"
#include "daemon/frontends/kubelet/pods/pod_controller.hpp"

namespace interlink::kubelet {
namespace {

/// A refusal can also end with an edit of the pod, of a ConfigMap or of the schedd's rules, of which no word comes.
constexpr duration min_refusal_wait = 10s;
constexpr duration max_refusal_wait = 5min;

}  // namespace

bool pod_controller::may_start(const std::string& uid) {
  const auto* const pod = kept(uid);
  return pod != nullptr && node_->holds_lease() && next_step(pod->object, knowledge_of(*pod)) == step::start;
}

/// Nothing if the pod has changed meanwhile.
task<result<std::optional<admitted_pod>>> pod_controller::prepare(std::string uid) {
  const auto turn = co_await preparing_.acquire();
  if (!may_start(uid)) co_return std::nullopt;
  if (const auto& why = find(uid)->unreadable; !why.empty())
    co_return fail(cat("the node cannot read this pod: ", why), fault::malformed);
  auto object = co_await supplies_.get(path_of_pod(*find(uid)));
  if (!object && object.error().kind == fault::not_found) co_return std::nullopt;
  if (!object) co_return fail("cannot read the pod: " + object.error().message, fault::unavailable);
  take_answer(*object);
  const bool is_a_namesake = try_parse([&] { return k8s::read_uid(field(*object, "")); }) != uid;
  if (is_a_namesake || !may_start(uid)) co_return std::nullopt;

  auto admitted = co_await admit(&supplies_, config_, &services_, std::move(*object), find(uid)->pull_secrets);
  if (!admitted) co_return std::unexpected(admitted.error());
  if (!may_start(uid)) co_return std::nullopt;
  // With this mark on its object, a pod cannot run a second time even if the data directory is lost.
  kept(uid)->is_marked_by_this_run = true;
  const auto marked = co_await write_status(uid, waiting_status(*find(uid), "ContainerCreating", ""), true, true);
  if (!marked && marked.error().kind == fault::conflict) co_return std::nullopt;
  if (!marked) co_return fail("cannot write the pod's status: " + marked.error().message, fault::unavailable);
  co_return std::move(*admitted);
}

/// A pod that has changed meanwhile is no failure, and is left without a record.
task<result<>> pod_controller::try_to_start(std::string uid) {
  auto prepared = co_await prepare(uid);
  if (!prepared) co_return std::unexpected(prepared.error());
  if (!*prepared || !may_start(uid)) co_return result<>();

  auto& admitted = **prepared;
  for (const auto& error_message : admitted.pull_errors)
    record(uid, {true, "FailedToRetrieveImagePullSecret", error_message});
  const auto job = co_await pods_->create(std::move(admitted.spec), std::move(admitted.plan));
  if (!job) co_return std::unexpected(job.error());
  log::info("pod ", uid, ": created", job->empty() ? ", with no job yet" : " as job ", *job);
  co_return result<>();
}

task<> pod_controller::show_failed_start(std::string uid, error cause) {
  auto* const pod = kept(uid);
  if (cause.kind == fault::not_found)
    record(uid, {true, lacks_a_volume(cause) ? "FailedMount" : "Failed", cause.message});
  if (is_refusal(cause)) {
    if (pod->refusal_wait == duration::zero()) log::warning("pod ", uid, ": refused: ", cause.message);
    pod->refusal_wait = std::clamp(2 * pod->refusal_wait, min_refusal_wait, max_refusal_wait);
    // Only a try notices that the deadline has passed, so a pod with one keeps the usual pace.
    if (pod->object.deadline == 0) retries_.set(pod->object.namespace_name, uid, steady_now() + pod->refusal_wait);
  }
  const auto shown = co_await show(uid, status_after_failed_start(pod->object, cause, wall_now()), false);
  if (shown) co_return;
  retries_.cancel(uid);
  const bool is_overtaken = shown.error().kind == fault::conflict || shown.error().kind == fault::not_found;
  if (!is_overtaken && !server_->is_failing())
    log::warning("pod ", uid, ": the API server refuses a write: ", shown.error().message);
}

task<> pod_controller::start_pod(std::string uid) {
  result<> started = fail("the daemon has met an internal error, which is in its log", fault::unavailable);
  try {
    started = co_await try_to_start(uid);
  } catch (const validation_error& refused) {
    started = fail(refused.what(), refused.kind());
  } catch (...) {
    io::report_exception("the start of pod " + uid, std::current_exception());
  }
  if (!started && may_start(uid)) co_await show_failed_start(uid, started.error());
  end_start(uid);
}

void pod_controller::end_start(const std::string& uid) {
  auto* const pod = kept(uid);
  if (pod == nullptr) return;
  pod->is_starting = false;
  if (pods_->find(uid) == nullptr) {
    retry_later(uid);
  } else {
    pod->retries.reset();
    pod->refusal_wait = {};
  }
  syncs_.add(uid);
}

}  // namespace interlink::kubelet
