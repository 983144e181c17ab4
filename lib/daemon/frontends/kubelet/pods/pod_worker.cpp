#include "common/io/retry.hpp"
#include "common/util/log.hpp"
#include "daemon/frontends/kubelet/pods/pod_controller.hpp"
#include "daemon/k8s_client/response_parser.hpp"

namespace interlink::kubelet {
namespace {

constexpr duration pause_in_an_outage = 1s;

std::string path_of_pod(const bound_pod& pod) { return k8s_client::path_of(pod.namespace_name, "pods", pod.name); }

}  // namespace

pod_context pod_controller::context_of(const std::string& uid) const {
  pod_context context{.known = {.instance = node_->instance(),
                                .was_dropped = pods_->has_dropped(uid),
                                .predecessor_lingers = node_->has_predecessors(),
                                .may_have_unlisted_job = !pods_->has_listed_jobs(),
                                .lease_mark = node_->marks().instance_of(uid)},
                      .holds_lease = node_->holds_lease(),
                      .has_link = links_->is_up(uid),
                      .api_is_failing = server_->is_failing(),
                      .marks = &node_->marks(),
                      .now = wall_now()};
  if (const auto* const record = pods_->find(uid)) {
    const auto phase = pods::phase_of(*record, context.now);
    context.known.has_record = true;
    context.known.has_result = phase == pods::pod_phase::succeeded || phase == pods::pod_phase::failed;
    context.takes_updates = record->pod().takes_updates();
    context.record_is_deleted = record->is_deleted();
  } else {
    context.why_no_record = pods_->why_unknown(uid);
  }
  return context;
}

std::optional<pod_call> pod_controller::dispatch(const std::string& uid, pod_event::any happened) {
  auto* const pod = cache_.find(uid);
  if (pod == nullptr) return std::nullopt;
  auto context = context_of(uid);
  context.replacements = &replacements_;
  context.is_in_a_burst = turns_.is_in_a_burst(pod->object().namespace_name);
  return apply(uid, pod->step(std::move(happened), context));
}

std::optional<pod_call> pod_controller::apply(const std::string& uid, pod_actions actions) {
  for (const auto& each : actions.events) record_event(uid, each);
  if (!actions.warning.empty()) log::warning("pod ", uid, ": ", actions.warning);
  if (actions.retry) {
    const auto delay = actions.retry->has_jitter ? io::with_jitter(actions.retry->delay) : actions.retry->delay;
    retries_.set(find(uid)->namespace_name, uid, steady_now() + delay);
  }
  if (actions.queue_start) {
    turns_.add_start({find(uid)->namespace_name, uid, steady_now()});
    start_queued_.notify();
  }
  if (actions.postpone_sync) turns_.postpone_sync({find(uid)->namespace_name, uid, steady_now()});
  if (actions.queue_sync) syncs_.add(uid);
  return std::move(actions.call);
}

task<> pod_controller::sync_pod(std::string uid) {
  if (!has_read_journals_) {
    // A record can be older than the status that the daemon's last run has published from the journal.
    co_await pods_->await_journal_reads();
    has_read_journals_ = true;
  }
  co_await node_->await_lease();
  const auto* const pod = find(uid);
  if (pod == nullptr) co_return;
  on_sync.notify(uid);
  tokens_.follow(*pod);
  pod_event::sync turn;
  const auto* const record = pods_->find(uid);
  if (record != nullptr && !pod->is_terminal) {
    turn.status_needs_polling = pods::depends_on_context(*record);
    turn.status = pods_->status(uid, pod->containers);
    const bool is_new = wall_now() < record->pod().spec.created + start_queue::max_postponement.count();
    turn.yields_to_a_burst = is_new && turns_.is_in_a_burst(pod->namespace_name);
  }
  co_await run_calls(uid, std::move(turn), nullptr);
}

task<> pod_controller::start_pod(std::string uid) {
  auto data = std::move(next_starts_.at(uid));
  next_starts_.erase(uid);
  const io::on_exit leave([this, &data] { turns_.end_start(data.turn); });
  pod_event::start_aborted aborted{{"the daemon has met an internal error, which is in its log", fault::unavailable}};
  try {
    co_return co_await run_calls(uid, pod_event::start{}, &data);
  } catch (const validation_error& refused) {
    aborted.cause = {refused.what(), refused.kind()};
  } catch (...) {
    if (io::is_cancellation(std::current_exception())) throw;
    io::report_exception("the start of pod " + uid, std::current_exception());
  }
  co_await run_calls(uid, std::move(aborted), &data);
}

task<> pod_controller::run_calls(std::string uid, pod_event::any first, start_data* data) {
  auto call = dispatch(uid, std::move(first));
  while (call) {
    auto outcome = co_await perform(uid, std::move(*call), data);
    if (!outcome) co_return;
    call = dispatch(uid, std::move(*outcome));
  }
}

/// No other task runs between a step and the beginning of its call, so each of these finds the pod as the step left it.
task<std::optional<pod_event::any>> pod_controller::perform(std::string uid, pod_call call, start_data* data) {
  switch (call.type) {
    case pod_call::kind::read_object: co_return co_await read_object(uid, data);
    case pod_call::kind::admit: co_return co_await admit_object(uid, call.is_in_bulk, data);
    case pod_call::kind::write_status:
      if (call.purpose == write_purpose::start_failure) data->admission_permit.reset();
      co_return co_await write_status(uid, std::move(call));
    case pod_call::kind::mark_in_lease:
      data->admission_permit.reset();
      co_return pod_event::lease_marked{co_await node_->mark_in_lease(uid)};
    case pod_call::kind::create_record: co_return co_await create_record(uid, data);
    case pod_call::kind::delete_object: co_return co_await delete_object(uid);
    case pod_call::kind::delete_record:
      log::info("pod ", uid, ": deleted");
      co_await delete_record(uid, call.grace_period);
      break;
    case pod_call::kind::pause: co_await io::sleep_for(io::with_jitter(pause_in_an_outage)); break;
  }
  co_return std::nullopt;
}

task<pod_event::any> pod_controller::read_object(std::string uid, start_data* data) {
  if (const auto manifest = cache_.take_manifest(uid)) {
    data->object = k8s_client::parse_response(*manifest).value();
    co_return pod_event::object_read{uid};
  }
  auto object = co_await admission_api_.get(path_of_pod(*find(uid)));
  if (!object) co_return pod_event::object_read{std::unexpected(object.error())};
  update_from_response(*object);
  data->object = std::move(*object);
  co_return pod_event::object_read{try_parse([&] { return k8s::read_uid(field(data->object, "")); }).value_or("")};
}

task<pod_event::any> pod_controller::admit_object(std::string uid, bool is_in_bulk, start_data* data) {
  const auto object = std::move(data->object);
  const auto pull_secrets = find(uid)->pull_secrets;
  auto fits = check_predicates(field(object, "pod"), node_->traits());
  if (!fits) fits = co_await recheck_predicates(&admission_api_, config_->node.name, &object);
  if (!fits) co_return pod_event::admitted{std::unexpected(fits.error())};
  // The pod was there when its start was queued, so it gets no value that was replaced before it was made.
  const read_sharing sharing{&shared_reads_, data->turn.queued_at};
  const bool defers_tokens = is_in_bulk && tokens_.may_defer(data->turn.namespace_name.str());
  const auto timing = defers_tokens ? token_timing::after_submit : token_timing::before_submit;
  auto admitted = co_await admit(&admission_api_, config_, &services_, object, pull_secrets, sharing, timing);
  if (!admitted) co_return pod_event::admitted{std::unexpected(admitted.error())};
  if (network_ != nullptr) {
    auto reservation = network_->admit(field(object, "pod"), admitted->spec, admitted->plan);
    if (!reservation) co_return pod_event::admitted{std::unexpected(reservation.error())};
    admitted->address_reservation = std::move(*reservation);
  }
  data->admitted = std::move(*admitted);
  co_return pod_event::admitted{data->admitted.pull_errors};
}

task<pod_event::any> pod_controller::write_status(std::string uid, pod_call call) {
  const auto* const pod = find(uid);
  auto patch = status_patch(uid, pod->published, call.status);
  if (needs_unchanged_object(call.purpose)) patch["metadata"].as_object()["resourceVersion"] = cat(pod->version);
  const auto path = path_of_pod(*pod) + "/status";
  // If the daemon is killed, its next run must not find an older record and take the status back.
  const bool follows_a_record = call.purpose == write_purpose::sync || call.purpose == write_purpose::final_status;
  if (follows_a_record) co_await pods_->await_saves();
  const auto term = node_->marks().term();
  const auto response = co_await status_api_.patch(path, patch);
  if (response) update_from_response(*response);
  if (response && call.purpose == write_purpose::mark) {
    const auto version = try_parse([&] { return resource_version_of(field(*response, "")); });
    if (version.value_or(0) != 0) node_->marks().record_write(term, *version);
  }
  auto stored = response.and_then(
      [](const json::value& object) { return try_parse([&] { return read_published_status(field(object, "")); }); });
  co_return pod_event::status_written{call.purpose, std::move(call.status), std::move(stored)};
}

task<pod_event::any> pod_controller::create_record(std::string uid, start_data* data) {
  // The wait for condor_submit is not to hold up the admission of other pods, which could share that call.
  data->admission_permit.reset();
  const auto job = co_await pods_->create(std::move(data->admitted.spec), std::move(data->admitted.plan));
  if (!job) co_return pod_event::record_created{std::unexpected(job.error())};
  log::info("pod ", uid, ": created", job->empty() ? ", with no job yet" : " as job ", *job);
  co_return pod_event::record_created{};
}

task<> pod_controller::delete_record(std::string uid, std::optional<int> grace_period) {
  const auto removed = co_await pods_->remove(uid, grace_period);
  // The job is removed all the same, and after a restart the API server still asks for that.
  if (!removed) log::warning("pod ", uid, ": ", removed.error().message);
}

task<pod_event::any> pod_controller::delete_object(std::string uid) {
  const json::object at_once{{"gracePeriodSeconds", 0}, {"preconditions", json::object{{"uid", uid}}}};
  const auto removed = co_await status_api_.remove(path_of_pod(*find(uid)), at_once);
  co_return pod_event::object_deleted{removed.transform([](const json::value& /*object*/) {})};
}

}  // namespace interlink::kubelet
