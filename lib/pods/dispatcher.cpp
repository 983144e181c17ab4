#include "pods/dispatcher.hpp"

#include "base/log.hpp"

namespace interlink::pods {
namespace {

namespace event = tracking::event;
using kind = tracking::action::kind;

/// How long new pods go straight to spooling, once a site has refused a streamed job and taken it spooled.
constexpr duration streaming_ban = 1h;

}  // namespace

dispatcher::dispatcher(const config::settings& site, store::data_folder& disk, table& pods)
    : site_(&site),
      disk_(&disk),
      pods_(&pods),
      journals_(site, disk, *this, [this](const tracking::record& pod) { return &driver_of(pod).schedd(); }) {
  pods.on_flush = [this](const std::string& uid, std::uint32_t revision, const result<>& outcome) {
    if (outcome) tell(uid, event::flushed{revision});
    if (!outcome) tell(uid, event::flush_failed{outcome.error().message});
  };
}

void dispatcher::add_access_point(std::string name, std::unique_ptr<schedd::connection> schedd, bool remote) {
  const auto poll_period = [this, remote]() -> duration {
    if (site_->queue_poll_seconds > 0) return std::chrono::seconds(site_->queue_poll_seconds);
    return remote ? 2s : 5s;
  };
  auto driver = std::make_unique<schedd::driver>(name, std::move(schedd), *this, poll_period);
  driver->on_outage = [this] { pods_->wake_all(); };
  access_points_[std::move(name)] = {std::move(driver), remote};
}

result<> dispatcher::start() {
  std::string misfit;
  pods_->for_each([&](entry& self) {
    const auto& pod = self.pod();
    if (pod.adopted()) adopted_.insert(pod.spec.uid);
    const bool needs_its_schedd = !pod.adopted() && !pod.progress.settled;
    const bool was_remote = pod.spec.spooled;
    if (needs_its_schedd && was_remote != access_points_.at(pod.access_point()).remote)
      misfit = was_remote ? "with" : "without";
  });
  if (!misfit.empty()) {
    return fail(cat("the data folder has running pods that were submitted ", misfit,
                    " --collector-host and --schedd-host; start with the same flags until they have ended"));
  }
  journals_.start();
  pods_->for_each([this](entry& self) {
    probing_.follow(self.pod().spec.uid);
    if (self.machine.at() != tracking::stage::settled) journals_.watch(self.pod().spec.uid);
  });
  for_each_driver(&schedd::driver::start);
  return {};
}

tracking::route dispatcher::route_for(const std::string& access_point) const {
  const auto& target = access_points_.at(access_point);
  return {access_point, target.remote || steady_now() < target.refuses_streams_until};
}

schedd::driver& dispatcher::driver_of(const tracking::record& pod) const {
  return *access_points_.at(pod.access_point()).driver;
}

void dispatcher::for_each_driver(const std::function<void(schedd::driver&)>& visit) const {
  for (const auto& [name, each] : access_points_) visit(*each.driver);
}

const tracking::machine* dispatcher::find(std::string_view uid) {
  const auto* self = pods_->find(uid);
  return self != nullptr ? &self->machine : nullptr;
}

std::map<std::string, std::string> dispatcher::adopted_jobs() {
  std::map<std::string, std::string> jobs;
  for (const auto& uid : adopted_) {
    const auto* pod = find(uid);
    if (pod->at() != tracking::stage::settled) jobs[pod->pod().progress.job] = uid;
  }
  return jobs;
}

void dispatcher::tell(std::string_view uid, const tracking::any_event& happened) {
  auto* self = pods_->find(uid);
  if (self == nullptr) return;
  const bool was_in_doubt = !self->machine.doubt().empty();
  const bool tries_spooling = self->machine.is_trying_spooling();
  const auto asked = self->machine.step(happened, wall_now());
  if (!was_in_doubt && !self->machine.doubt().empty()) log::warning("pod ", uid, ": ", self->machine.doubt());
  if (tries_spooling && self->machine.at() == tracking::stage::submitted) {
    log::warning("the schedd refuses streamed jobs, so their journals will come through its spool");
    access_points_.at(self->pod().access_point()).refuses_streams_until = steady_now() + streaming_ban;
  }
  if (!asked.empty()) carry_out(std::string(uid), asked);
}

void dispatcher::tell_all(std::string_view access_point, const tracking::any_event& happened) {
  const auto now = wall_now();
  std::vector<std::pair<std::string, tracking::actions>> asked;
  pods_->for_each([&](entry& self) {
    if (self.pod().access_point() != access_point) return;
    if (auto some = self.machine.step(happened, now); !some.empty())
      asked.emplace_back(self.pod().spec.uid, std::move(some));
  });
  for (const auto& [uid, some] : asked) carry_out(uid, some);
  pods_->forget_old_deletions(now);
}

void dispatcher::carry_out(const std::string& uid, const tracking::actions& asked) {
  for (const auto& next : asked) {
    if (auto* self = pods_->find(uid)) carry_out(*self, next);
  }
}

void dispatcher::carry_out(entry& self, const tracking::action& next) {
  const auto uid = self.pod().spec.uid;
  auto& driver = driver_of(self.pod());
  switch (next.what) {
    case kind::save:
    case kind::flush:
      pods_->save(uid, next.what == kind::flush);
      if (self.pod().progress.settled) journals_.forget(uid);
      return show(self);
    case kind::show: return show(self);
    case kind::submit: return submit(self);
    case kind::look_up: return driver.look_up(uid);
    case kind::watch_journal: return journals_.watch(uid);
    case kind::read_journal: return journals_.read(uid);
    case kind::fetch_journal: return journals_.fetch(uid);
    case kind::shorten_grace: return driver.shorten_grace(next.job, *self.pod().progress.deletion_grace);
    case kind::remove: return driver.remove(next.job, next.how);
    case kind::release: return driver.release(next.job);
    case kind::query: return driver.query_by(steady_now() + duration(next.due - wall_now()));
    case kind::forget: return erase(uid, {});
    case kind::refuse:
      log::warning("pod ", uid, ": ", self.machine.complaint());
      return erase(uid, {self.machine.complaint(), fault::refused});
  }
}

void dispatcher::submit(entry& self) {
  const auto& pod = self.pod();
  const auto way = route_for(pod.access_point());
  if (way.spooled && !pod.is_spooled()) return tell(pod.spec.uid, event::rerouted{way});
  driver_of(pod).submit(pod.spec.uid);
}

void dispatcher::show(entry& self) {
  self.rendered.clear();
  pods_->touch(self.pod().spec.uid);
  probing_.follow(self.pod().spec.uid);
}

void dispatcher::erase(const std::string& uid, const error& why) {
  adopted_.erase(uid);
  journals_.forget(uid);
  pods_->erase(uid, why);
  probing_.follow(uid);
}

}  // namespace interlink::pods
