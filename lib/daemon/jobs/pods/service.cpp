#include "daemon/jobs/pods/service.hpp"

#include "common/util/log.hpp"
#include "daemon/jobs/state/progress.hpp"
#include "daemon/jobs/store/leave_request.hpp"

namespace interlink::pods {
namespace {

using jobs::stage;

/// With more pods than this no status is kept, since it would take half as much memory again as its pod.
constexpr std::size_t max_cached_statuses = 20'000;

}  // namespace

service::service(const config::settings& config, store::data_directory& disk, connector connect,
                 wait_explainer explain_wait)
    : config_(&config),
      disk_(&disk),
      dispatcher_(config, disk, pods_, tasks_, std::move(connect)),
      explain_wait_(std::move(explain_wait)),
      erasures_(pods_.on_erase.subscribe(
          [this](const entry& last) { on_forget.notify(status_of(last.fsm, {.now = wall_now()})); })) {}

service::~service() {  // NOLINT(bugprone-exception-escape): tasks that outlive their owner must end the process
  tasks_.cancel();
  if (tasks_.size() > 0) io::run(tasks_.join());
}

result<> service::start() {
  auto started =
      load_virtual_nodes().and_then([this] { return pods_.load(); }).and_then([this] { return dispatcher_.start(); });
  if (!started) return started;
  tasks_.supervise("the watch on the disk's room", [this] { return disk_->poll_free_space(); });
  tasks_.supervise("the search for lost deletes", [this] { return sweep_lost_deletes(); });
  if (store::has_leave_request(config_->data_directory)) begin_leaving();
  tasks_.supervise("the watch for a request to leave", [this] { return follow_leave_requests(); });
  log::info("instance ", disk_->instance(), " has ", pods_.size(), " pod(s)");
  return {};
}

task<> service::stop() {
  const auto drivers = dispatcher_.schedds().drivers();
  std::ranges::for_each(drivers, &schedd::driver::stop);
  const auto is_submitting = [&drivers] { return std::ranges::any_of(drivers, &schedd::driver::is_submitting); };
  for (const auto deadline = steady_now() + 5s; is_submitting() && steady_now() < deadline;)
    co_await io::sleep_for(10ms);
  stopped_ = true;
  pods_.wake_all();
  co_await pods_.await_saves();
}

bool service::owns(std::string_view global_job_id) const {
  const auto has_it = [global_job_id](const schedd::driver* each) { return each->has_job(global_job_id); };
  return std::ranges::any_of(dispatcher_.schedds().drivers(), has_it);
}

bool service::submits_as(std::string_view schedd, std::string_view user) const {
  const auto is_that_one = [&](const schedd::driver* each) { return each->claims().is_our_submitter(schedd, user); };
  return std::ranges::any_of(dispatcher_.schedds().drivers(), is_that_one);
}

bool service::has_listed_jobs() const { return dispatcher_.schedds().have_listed_jobs(); }

bool service::knows(std::string_view uid) { return pods_.find(uid) != nullptr || pods_.was_deleted(uid); }

task<result<std::string>> service::create(jobs::pod_spec spec, plan::pod_plan plan) {
  on_new_plan.notify(spec, plan);
  return store_and_submit(std::move(spec), plan::encode(plan));
}

task<result<std::string>> service::store_and_submit(jobs::pod_spec spec, std::string plan) {
  const auto uid = spec.uid;
  const auto deadline = steady_now() + request_timeout;
  if (knows(uid)) co_return co_await await_job(uid);
  if (is_leaving_) co_return fail(std::string(leaving_message), fault::unavailable);
  if (waiting_creates_ >= max_waiting_creates)
    co_return fail(cat(max_waiting_creates, " creates are waiting already"), fault::unavailable);
  if (pods_.size() >= max_pods) co_return fail(cat("the daemon has ", max_pods, " pods already"), fault::unavailable);

  auto& schedds = dispatcher_.schedds();
  const auto place = schedds.best_for(spec.namespace_name);
  if (!place)
    co_return fail(cat("pod.metadata.namespace: no entry of AccessPoints takes ", quote(spec.namespace_name)),
                   fault::forbidden);
  spec.access_point = place->entry->name;
  spec.spooled = schedds.is_remote(place->entry->name);

  auto storing = disk_->add(uid, to_line(spec), std::move(plan), deadline);
  auto& added = pods_.insert(jobs::job_fsm::created(std::move(spec)));
  added.has_room = schedds.reserve_job_slot(place->entry->name);
  record_virtual_node(uid, added.virtual_node.str());
  result<> stored;
  {
    ++waiting_creates_;
    const io::on_exit leave([this] { --waiting_creates_; });
    stored = co_await std::move(storing);
  }
  if (!stored) {
    const error cause{"the pod could not be stored: " + stored.error().message, fault::unavailable};
    pods_.erase(uid, cause);
    co_return std::unexpected(cause);
  }
  dispatcher_.dispatch(uid, jobs::event::flushed{});
  co_return co_await await_job(uid, deadline);
}

bool service::cannot_get_a_job_soon(const entry& self, timestamp requested_at) const {
  const auto& pod = self.fsm;
  if (stopped_ || stands_by() || pod.is_deleted() || jobs::has_result(pod.pod())) return true;
  const auto& contact = dispatcher_.schedds().driver_of(self.pod())->last_contact();
  const bool schedd_is_away = !contact.reachable && contact.checked > requested_at;
  const bool lacks_room = pod.is_over_the_limit() || (pod.wants_a_job() && !self.has_room);
  return schedd_is_away || lacks_room;
}

task<result<std::string>> service::await_job(std::string uid, instant deadline) {
  const auto requested_at = wall_now();
  ++waiting_creates_;
  const io::on_exit leave([this] { --waiting_creates_; });
  while (auto* self = pods_.find(uid)) {
    const bool gives_up = steady_now() >= deadline || cannot_get_a_job_soon(*self, requested_at);
    // Its first create has a deadline of its own for the disk.
    const bool is_stored = self->fsm.at() != stage::storing || self->pod().progress.rerouted;
    if (self->fsm.at() == stage::submitted || (gives_up && is_stored)) {
      self->fsm.accept();
      auto job = self->pod().progress.job;
      co_await pods_.await_saves();
      co_return job;
    }
    const auto erased = co_await pods_.wait_for_change(uid, gives_up ? steady_now() + 100ms : deadline);
    if (erased && !erased->message.empty()) co_return std::unexpected(*erased);
  }
  co_return std::string();
}

task<result<>> service::remove(std::string uid, std::optional<int> grace_period) {
  // From here on a create for this pod makes no job, even if the disk fails.
  pods_.remember_deletion(uid, wall_now());
  const auto* self = pods_.find(uid);
  const bool submitting = self != nullptr && self->fsm.at() == stage::submitting;
  // Queued first, so that the mark is made before the pod's files are erased.
  auto marking = disk_->mark_deleted(uid, submitting, steady_now() + request_timeout);
  dispatcher_.dispatch(uid, jobs::event::deleted{grace_period});
  if (grace_period) on_grace_period.notify(uid, *grace_period);
  const auto marked = co_await std::move(marking);
  if (!marked) co_return fail("the deletion could not be stored: " + marked.error().message, fault::unavailable);
  co_return marked;
}

status_context service::context(const entry& self) const {
  const auto& pod = self.pod();
  const auto status = self.fsm.observed().status;
  const bool is_unseen = status == jobs::job_status::unknown && pod.progress.state.containers.empty();
  const bool may_be_idle = (status == jobs::job_status::idle || is_unseen) && jobs::has_whole_spec(pod);
  const auto* const driver = dispatcher_.schedds().driver_of(pod);
  return {.schedd_error = driver != nullptr ? driver->last_contact().error_message : std::string_view(),
          .disk_error = disk_->error_message(),
          .idle_reason = may_be_idle && explain_wait_ ? explain_wait_(pod.needs(), pod.spec.job.submit_lines) : "",
          .lacks_room = !self.has_room && self.fsm.wants_a_job(),
          .stands_by = stands_by(),
          .awaits_every_queue = dispatcher_.awaits_every_queue(self),
          .now = wall_now()};
}

const std::string* service::rendered_status(std::string_view uid,
                                            const std::function<std::string(pod_status)>& render) {
  const auto now = steady_now();
  auto* self = pods_.find(uid);
  if (self == nullptr || is_a_nodes_pod(*self)) return nullptr;
  calls_.record_poll(self->virtual_node.str(), now);
  self->last_polled = now;
  self->has_reported_result = self->has_reported_result || jobs::has_result(self->pod());
  const bool must_learn_its_node = !std::exchange(self->has_been_polled, true) && self->virtual_node.empty();
  if (must_learn_its_node || self->fsm.is_deleted() || !jobs::has_whole_spec(self->pod())) return nullptr;

  if (pods_.size() > max_cached_statuses) {
    std::string().swap(self->rendered);
    last_rendered_ = render(status_of(self->fsm, context(*self)));
    return &last_rendered_;
  }
  const bool may_be_stale = now >= self->rendered_until && depends_on_context(self->fsm);
  if (self->rendered.empty() || may_be_stale) {
    self->rendered = render(status_of(self->fsm, context(*self)));
    self->rendered.shrink_to_fit();
    self->rendered_until = now + 500ms;
  }
  return &self->rendered;
}

std::optional<pod_status> service::status(std::string_view uid, const std::vector<jobs::container_spec>& containers) {
  const auto* self = pods_.find(uid);
  if (self == nullptr) return std::nullopt;
  return status_of(self->fsm, context(*self), containers);
}

std::string service::why_unknown(std::string_view uid) const {
  if (pods_.was_deleted(uid)) return "the pod has been deleted";
  if (disk_->is_damaged(uid)) return "the pod's stored record was damaged, and HTCondor's queue has no job for it";
  return "this daemon has no record of the pod or its job; its data directory may have been lost or replaced";
}

strings service::uids() {
  strings all;
  pods_.for_each([&](entry& self) { all.push_back(self.pod().spec.uid); });
  return all;
}

subscription service::attach_node(bound_pods node) {
  if (!node_.expired()) throw std::logic_error("the pod service has a node already");
  auto attached = std::make_shared<bound_pods>(std::move(node));
  node_ = attached;
  return attached;
}

bool service::is_followed_by_the_node(const entry& self) const {
  const auto& spec = self.pod().spec;
  const auto attached = node_.lock();
  return attached && (spec.node == attached->node || attached->has_pod(spec.uid));
}

bool service::is_a_nodes_pod(const entry& self) const {
  return !self.pod().spec.node.empty() || is_followed_by_the_node(self);
}

bool service::is_a_nodes_pod(const std::string& uid) {
  if (const auto* self = pods_.find(uid)) return is_a_nodes_pod(*self);
  const auto attached = node_.lock();
  return attached && attached->has_pod(uid);
}

bool service::has_jobs_of_interlink() {
  bool has_any = false;
  pods_.for_each([&](const entry& self) {
    const bool is_unfinished = !self.fsm.is_deleted() && self.fsm.at() != stage::settled;
    if (is_unfinished && self.pod().spec.node.empty()) has_any = true;
  });
  return has_any;
}

pod_counts service::count_pods() {
  pod_counts counts{.by_state = {{"Pending", 0}, {"Running", 0}, {"Succeeded", 0}, {"Failed", 0}, {"Deleting", 0}}};
  const auto now = wall_now();
  pods_.for_each([&](entry& self) {
    ++counts.by_state[self.fsm.is_deleted() ? "Deleting" : name_of(phase_of(self.fsm, now))];
    if (!self.fsm.unknown_reason().empty()) ++counts.in_doubt;
    if (unasked_for(self)) ++counts.unasked;
  });
  return counts;
}

}  // namespace interlink::pods
