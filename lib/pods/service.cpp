#include "pods/service.hpp"

#include "base/log.hpp"
#include "tracking/progress.hpp"

namespace interlink::pods {
namespace {

using tracking::stage;

/// interLink asks about each of its pods every few seconds.
constexpr duration usual_neglect = 10min;
constexpr duration longest_polling_pause = 60s;

}  // namespace

service::service(const config::settings& site, store::data_folder& disk, std::unique_ptr<schedd::connection> schedd)
    : site_(&site), disk_(&disk) {
  dispatcher_.add_access_point("", std::move(schedd), site.htcondor.remote());
}

result<> service::start() {
  auto started = pods_.load().and_then([this] { return dispatcher_.start(); });
  if (!started) return started;
  os::spawn(disk_->watch_room());
  os::spawn(delete_unasked_pods());
  log::info("instance ", disk_->instance(), " has ", pods_.size(), " pod(s)");
  return {};
}

task<> service::stop() {
  dispatcher_.for_each_driver(&schedd::driver::stop);
  const auto is_submitting = [this] {
    bool any = false;
    dispatcher_.for_each_driver([&any](const schedd::driver& each) { any = any || each.is_submitting(); });
    return any;
  };
  for (const auto deadline = steady_now() + 5s; is_submitting() && steady_now() < deadline;)
    co_await os::sleep_for(10ms);
  stopped_ = true;
  pods_.wake_all();
  co_await pods_.await_saves();
}

bool service::knows(std::string_view uid) { return pods_.find(uid) != nullptr || pods_.was_deleted(uid); }

task<result<std::string>> service::create(tracking::pod_spec spec, std::string plan) {
  const auto uid = spec.uid;
  const auto deadline = steady_now() + patience;
  if (knows(uid)) co_return co_await await_job(uid);
  if (waiting_creates_ >= max_waiting_creates)
    co_return fail(cat(max_waiting_creates, " creates are waiting already"), fault::unavailable);
  if (pods_.size() >= max_pods) co_return fail(cat("the daemon has ", max_pods, " pods already"), fault::unavailable);

  auto storing = disk_->add(uid, to_line(spec), std::move(plan), deadline);
  pods_.insert(tracking::machine::created(std::move(spec)));
  ++waiting_creates_;
  const auto stored = co_await std::move(storing);
  --waiting_creates_;
  if (!stored) {
    const error cause{"the pod could not be stored: " + stored.error().message, fault::unavailable};
    pods_.erase(uid, cause);
    co_return std::unexpected(cause);
  }
  dispatcher_.tell(uid, tracking::event::flushed{});
  co_return co_await await_job(uid, deadline);
}

bool service::is_waiting_in_vain(const entry& self, timestamp asked) const {
  const auto& contact = dispatcher_.driver_of(self.pod()).last_contact();
  const bool schedd_is_away = !contact.reachable && contact.checked > asked;
  const auto& pod = self.machine;
  return schedd_is_away || stopped_ || pod.is_deleted() || pod.is_over_the_limit() || tracking::has_result(pod.pod());
}

task<result<std::string>> service::await_job(std::string uid, instant deadline) {
  const auto asked = wall_now();
  ++waiting_creates_;
  const os::on_exit leave([this] { --waiting_creates_; });
  while (auto* self = pods_.find(uid)) {
    const bool gives_up = steady_now() >= deadline || is_waiting_in_vain(*self, asked);
    // Its first create has a deadline of its own for the disk.
    const bool is_stored = self->machine.at() != stage::storing || self->pod().progress.rerouted;
    if (self->machine.at() == stage::submitted || (gives_up && is_stored)) {
      self->machine.accept();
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
  const bool submitting = self != nullptr && self->machine.at() == stage::submitting;
  // Queued first, so that the mark is made before the pod's files are erased.
  auto marking = disk_->mark_deleted(uid, submitting, steady_now() + patience);
  dispatcher_.tell(uid, tracking::event::deleted{grace_period});
  const auto marked = co_await std::move(marking);
  if (!marked) co_return fail("the deletion could not be stored: " + marked.error().message, fault::unavailable);
  co_return marked;
}

surroundings service::around(const entry& self) const {
  const auto& pod = self.pod();
  const auto status = self.machine.sighting().status;
  const bool is_unseen = status == tracking::job_status::unknown && pod.progress.state.containers.empty();
  const bool may_be_idle = (status == tracking::job_status::idle || is_unseen) && !pod.adopted();
  return {.schedd_problem = dispatcher_.driver_of(pod).last_contact().problem,
          .disk_problem = disk_->problem(),
          .idle_reason = may_be_idle && explain_wait ? explain_wait(pod.spec.job.needs) : "",
          .now = wall_now()};
}

const std::string* service::rendered_status(std::string_view uid,
                                            const std::function<std::string(pod_status)>& render) {
  const auto now = steady_now();
  if (now > last_poll_ + longest_polling_pause) polling_since_ = now;
  last_poll_ = now;
  auto* self = pods_.find(uid);
  if (self == nullptr) return nullptr;
  self->last_asked = now;
  if (self->machine.is_deleted() || self->pod().adopted()) return nullptr;

  const bool may_be_stale = now >= self->rendered_until && depends_on_surroundings(self->machine);
  if (self->rendered.empty() || may_be_stale) {
    self->rendered = render(status_of(self->machine, around(*self)));
    self->rendered.shrink_to_fit();
    self->rendered_until = now + 500ms;
  }
  return &self->rendered;
}

std::optional<pod_status> service::status(std::string_view uid,
                                          const std::vector<tracking::container_spec>& containers) {
  const auto* self = pods_.find(uid);
  if (self == nullptr) return std::nullopt;
  return status_of(self->machine, around(*self), containers);
}

std::string service::why_unknown(std::string_view uid) const {
  if (pods_.was_deleted(uid)) return "the pod has been deleted";
  if (disk_->is_damaged(uid)) return "the pod's stored record was damaged, and its job has been removed";
  return "this daemon has no record of the pod or its job; its data folder may have been lost or replaced";
}

strings service::uids() {
  strings all;
  pods_.for_each([&](entry& self) { all.push_back(self.pod().spec.uid); });
  return all;
}

census service::take_census() {
  census counts{.by_state = {{"Pending", 0}, {"Running", 0}, {"Succeeded", 0}, {"Failed", 0}, {"Deleting", 0}}};
  const auto now = wall_now();
  pods_.for_each([&](entry& self) {
    ++counts.by_state[self.machine.is_deleted() ? "Deleting" : name_of(phase_of(self.machine, now))];
    if (!self.machine.doubt().empty()) ++counts.in_doubt;
    if (unasked_for(self)) ++counts.unasked;
  });
  return counts;
}

void service::note_interest(std::string_view uid) {
  if (auto* self = pods_.find(uid)) self->last_asked = steady_now();
}

std::optional<duration> service::unasked_for(const entry& self) const {
  const std::chrono::seconds chosen(site_->delete_unasked_seconds);
  const duration neglect = steady_now() - self.last_asked;
  const duration threshold = chosen > 0s ? std::min<duration>(chosen, usual_neglect) : usual_neglect;
  if (neglect < threshold || self.machine.is_deleted()) return std::nullopt;
  return neglect;
}

std::optional<duration> service::unasked_for(std::string_view uid) {
  const auto* self = pods_.find(uid);
  return self != nullptr ? unasked_for(*self) : std::nullopt;
}

task<> service::delete_unasked_pods() {
  for (;; co_await os::sleep_for(2s)) {
    const std::chrono::seconds limit(site_->delete_unasked_seconds);
    // Silence about every pod says something about interLink, and nothing about the pods.
    if (limit == 0s || last_poll_ < polling_since_ + limit) continue;
    strings neglected;
    pods_.for_each([&](entry& self) {
      if (!self.machine.is_deleted() && self.last_asked + limit < last_poll_) neglected.push_back(self.pod().spec.uid);
    });
    for (const auto& uid : neglected) {
      log::warning("pod ", uid, ": deleted, since interLink has asked only about others for ", limit.count(), " s");
      co_await remove(uid, std::nullopt);
    }
  }
}

}  // namespace interlink::pods
