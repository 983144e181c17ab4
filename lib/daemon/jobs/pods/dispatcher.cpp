#include "daemon/jobs/pods/dispatcher.hpp"

#include "common/util/log.hpp"
#include "daemon/jobs/state/adoption.hpp"

namespace interlink::pods {
namespace {

namespace event = jobs::event;
using kind = jobs::action::kind;

constexpr duration placing_period = 1s;

/// A job_fsm asks for these again after each query, for as long as they are needed.
bool changes_a_queued_job(kind what) {
  return what == kind::remove || what == kind::release || what == kind::shorten_grace || what == kind::resize ||
         what == kind::defer;
}

}  // namespace

dispatcher::dispatcher(const config::settings& config, store::data_directory& disk, table& pods, io::task_group& tasks,
                       connector connect)
    : config_(&config),
      disk_(&disk),
      pods_(&pods),
      tasks_(&tasks),
      journals_(config, disk, *this, tasks,
                [this](const jobs::record& pod) { return &schedds_.driver_of(pod)->schedd(); }),
      schedds_(config, disk, pods, *this, tasks, std::move(connect)),
      flushes_(pods.on_flush.subscribe(std::bind_front(&dispatcher::on_flush, this))) {}

void dispatcher::on_flush(const std::string& uid, std::uint32_t revision, const result<>& outcome) {
  if (!outcome) return dispatch(uid, event::flush_failed{outcome.error().message});
  dispatch(uid, event::flushed{revision});
}

result<> dispatcher::start() {
  if (auto approved = schedds_.approve(*config_); !approved) return approved;
  schedds_.follow_settings();
  journals_.start();
  pod_metrics::announce();
  pods_->for_each([this](entry& self) {
    const auto& uid = self.pod().spec.uid;
    self.counted.skip_past(self.fsm);
    if (!self.pod().spec.adopted_from.empty())
      schedds_.driver_of(self.pod())->schedd().claim({self.pod().progress.job, uid, self.pod().spec.created});
    io::isolate_call(uid, [&] { probing_.follow(uid); });
    if (self.fsm.at() != jobs::stage::settled) journals_.watch(uid);
  });
  tasks_->supervise("the choice of access points", [this] { return run_placement(); });
  return {};
}

void dispatcher::set_lease_holder(lease_holder found) {
  const auto holder = next_lease_holder(lease_holder_, found);
  if (std::exchange(lease_holder_, holder) == holder) return;
  for (auto* const driver : schedds_.drivers()) {
    driver->cancel_changes();
    driver->query_by(steady_now());
  }
  // A job_fsm asks for its submit only once.
  for (auto* const self : waiting_for_jobs()) submit(*self);
}

std::optional<jobs::removal> dispatcher::handle_unmatched_job(const schedd::listed_job& job,
                                                              const std::string& access_point, jobs::tick query) {
  if (jobs::is_worth_recovering(job.ad) && !pods_->was_deleted(job.uid)) {
    if (find(job.uid) == nullptr) {
      recover(job, access_point);
    } else if (!job.ad.awaits_input()) {
      dispatch(job.uid, event::found_elsewhere{{access_point, job.ad.staged}});
    }
    const auto* const pod = find(job.uid);
    if (pod == nullptr) return std::nullopt;
    if (pod->pod().access_point() == access_point) {
      dispatch(job.uid, event::job_seen{&job.ad, query});
      return std::nullopt;
    }
  }
  if (!is_in_charge()) return std::nullopt;
  return jobs::next_removal_of_unwanted(job.ad, wall_now());
}

void dispatcher::recover(const schedd::listed_job& job, const std::string& access_point) {
  const bool has_safe_names = std::ranges::all_of(strings{job.uid, job.pod_name, job.pod_namespace}, k8s::is_safe_name);
  if (!has_safe_names || pods_->size() >= max_pods) return;
  jobs::record pod{.spec = {.uid = job.uid,
                            .name = job.pod_name,
                            .namespace_name = job.pod_namespace,
                            .created = job.ad.queued,
                            .access_point = access_point,
                            .node = job.node,
                            .recovered = true},
                   .progress = {.job = job.ad.id}};
  log::warning("pod ", job.uid, ": the data directory has no record of job ", job.ad.id,
               ", which is followed without its logs from now on");
  pod = jobs::complete_adopted_record(std::move(pod));
  disk_->add_recovered(pod);
  auto& self = pods_->insert(jobs::job_fsm::loaded(std::move(pod), false));
  self.counted.skip_past(self.fsm);
}

const jobs::job_fsm* dispatcher::find(std::string_view uid) {
  const auto* self = pods_->find(uid);
  return self != nullptr ? &self->fsm : nullptr;
}

jobs::actions dispatcher::step(entry& self, const jobs::any_event& incoming, timestamp now) {
  jobs::actions requested;
  io::isolate_call(self.pod().spec.uid, [&] { requested = self.fsm.step(incoming, now); });
  return requested;
}

void dispatcher::dispatch(std::string_view uid, const jobs::any_event& incoming) {
  auto* self = pods_->find(uid);
  if (self == nullptr) return;
  const bool was_unknown = !self->fsm.unknown_reason().empty();
  const bool tries_spooling = self->fsm.is_trying_spooling();
  const auto requested = step(*self, incoming, wall_now());
  if (!was_unknown && !self->fsm.unknown_reason().empty()) log::warning("pod ", uid, ": ", self->fsm.unknown_reason());
  if (tries_spooling && self->fsm.at() == jobs::stage::submitted)
    schedds_.record_refused_stream(self->pod().access_point());
  if (!requested.empty()) carry_out(std::string(uid), requested);
}

void dispatcher::dispatch_to_all(std::string_view access_point, const jobs::any_event& incoming) {
  const auto now = wall_now();
  std::vector<std::pair<std::string, jobs::actions>> requested;
  pods_->for_each([&](entry& self) {
    if (self.pod().access_point() != access_point) return;
    if (auto some = step(self, incoming, now); !some.empty())
      requested.emplace_back(self.pod().spec.uid, std::move(some));
  });
  for (const auto& [uid, some] : requested) carry_out(uid, some);
  pods_->forget_old_deletions(now);
  if (!has_read_every_queue_ && schedds_.have_listed_jobs()) submit_pods_from_disk();
}

void dispatcher::submit_pods_from_disk() {
  has_read_every_queue_ = true;
  for (auto* const self : waiting_for_jobs()) {
    if (self->fsm.is_from_disk()) io::isolate_call(self->pod().spec.uid, [&] { submit(*self); });
  }
}

void dispatcher::carry_out(const std::string& uid, const jobs::actions& requested) {
  for (const auto& next : requested) {
    auto* const self = pods_->find(uid);
    if (self == nullptr) return;
    io::isolate_call(uid, [&] {
      self->counted.count_changes(self->fsm, wall_now());
      carry_out(*self, next);
    });
  }
}

void dispatcher::carry_out(entry& self, const jobs::action& next) {
  const auto uid = self.pod().spec.uid;
  // A settled pod may have none, and asks nothing of it.
  auto* const driver = schedds_.driver_of(self.pod());
  if (changes_a_queued_job(next.what) && !may_change_job_of(self.pod())) return;
  switch (next.what) {
    case kind::save:
    case kind::flush:
      pods_->save(uid, next.what == kind::flush);
      if (self.pod().progress.settled) journals_.forget(uid);
      return publish(self);
    case kind::publish: return publish(self);
    case kind::submit: return submit(self);
    case kind::look_up: return driver->look_up(uid);
    case kind::watch_journal: return journals_.watch(uid);
    case kind::read_journal: return journals_.read(uid);
    case kind::fetch_journal: return journals_.fetch(uid);
    case kind::shorten_grace: return driver->shorten_grace(next.job, *self.pod().progress.deletion_grace);
    case kind::resize: return driver->edit(next.job, {.size = jobs::size_of(self.pod().needs())});
    case kind::defer: return driver->edit(next.job, {.not_before = next.due});
    case kind::remove: return driver->remove(next.job, next.how);
    case kind::release: return driver->release(next.job);
    case kind::query: return driver->query_by(steady_now() + duration(next.due - wall_now()));
    case kind::forget: return erase(uid, {});
    case kind::refuse:
      log::warning("pod ", uid, ": ", self.fsm.error_message());
      return erase(uid, {self.fsm.error_message(), fault::rejected});
  }
}

void dispatcher::submit(entry& self) {
  if (awaits_every_queue(self)) return publish(self);
  const auto& pod = self.pod();
  if (!self.has_room) self.has_room = schedds_.reserve_job_slot(pod.access_point());
  if (!self.has_room) return publish(self);
  const auto route = schedds_.route_to(pod.access_point());
  if (route.spooled && !pod.is_spooled()) return dispatch(pod.spec.uid, event::rerouted{route});
  // The plan in a spool cannot be completed later.
  if (pod.is_spooled() && self.lacks_tokens()) return publish(self);
  schedds_.driver_of(pod)->submit(pod.spec.uid);
}

std::vector<entry*> dispatcher::waiting_for_jobs() {
  std::vector<entry*> waiting;
  pods_->for_each([&](entry& self) {
    if (self.fsm.wants_a_job()) waiting.push_back(&self);
  });
  std::ranges::sort(waiting, {}, [](const entry* self) {
    return std::pair(-std::int64_t{self->pod().spec.job.priority}, self->pod().spec.created);
  });
  return waiting;
}

task<> dispatcher::run_placement() {
  for (;; co_await io::sleep_for(placing_period)) {
    if (!config_->names_access_points()) continue;
    schedds_.count_jobs();
    for (auto* self : waiting_for_jobs()) io::isolate_call(self->pod().spec.uid, [&] { place_again(*self); });
  }
}

void dispatcher::place_again(entry& self) {
  const auto present = self.pod().access_point();
  const bool is_well_placed =
      self.has_room && schedds_.driver_of(self.pod())->current_health() != schedd::health::unhealthy;
  if (is_well_placed || present.empty() || awaits_every_queue(self)) return;

  const auto best = schedds_.best_for(self.pod().spec.namespace_name);
  const bool moves =
      best && best->entry->name != present && best->has_room() && best->health == schedd::health::healthy;
  if (moves) {
    if (self.has_room) schedds_.release_job_slot(present);
    self.has_room = schedds_.reserve_job_slot(best->entry->name);
    dispatch(self.pod().spec.uid, event::rerouted{schedds_.route_to(best->entry->name)});
  } else if (!self.has_room && schedds_.reserve_job_slot(present)) {
    self.has_room = true;
    publish(self);
    submit(self);
  }
}

void dispatcher::publish(entry& self) {
  self.rendered.clear();
  pods_->touch(self.pod().spec.uid);
  pods_->on_change.notify(self.pod().spec.uid);
  probing_.follow(self.pod().spec.uid);
}

void dispatcher::erase(const std::string& uid, const error& why) {
  journals_.forget(uid);
  pods_->erase(uid, why);
  probing_.follow(uid);
}

}  // namespace interlink::pods
