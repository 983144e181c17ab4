#include "pods/service.hpp"

#include "base/log.hpp"

namespace interlink::pods {
namespace {

/// With time to spare for the answer to arrive within ten seconds.
constexpr duration create_patience = 9s;

std::vector<container_spec> containers_of(const field& pod) {
  std::vector<container_spec> containers;
  for (const auto& each : pod["spec"]["containers"].items())
    containers.push_back({each["name"].text(), each["image"].text()});
  if (containers.empty()) pod["spec"]["containers"].refuse("must list at least one container");
  return containers;
}

}  // namespace

service::service(const config::settings& site, condor::client& tools, store& disk, std::string runner)
    : shared_{site, tools, disk}, submitter_(shared_, std::move(runner)) {}

result<> service::start() {
  if (auto loaded = shared_.pods.load(); !loaded) return loaded;
  bool fits = true;
  shared_.pods.for_each([&](entry& self) {
    fits = fits && (self.pod.adopted() || self.pod.progress.settled || self.pod.spec.spooled == shared_.tools.remote());
  });
  if (!fits) {
    return fail(cat("the data folder has running pods that were submitted ",
                    shared_.tools.remote() ? "without" : "with",
                    " --collector-host and --schedd-host; start with the same flags until they have ended"));
  }
  journals_.start();
  shared_.pods.on_change = [this](const std::string& uid) { probing_.follow(uid); };
  shared_.pods.for_each([this](entry& self) { probing_.follow(self.pod.spec.uid); });
  os::spawn(watcher_.run());
  log::info("instance ", shared_.disk.instance(), " has ", shared_.pods.size(), " pod(s)");
  return {};
}

task<> service::stop() {
  shared_.stopping = true;
  for (const auto deadline = steady_now() + 5s; submitter_.busy() && steady_now() < deadline;)
    co_await os::sleep_for(10ms);
  stopped_ = true;
  shared_.pods.wake_all();
  co_await shared_.pods.flush();
}

bool service::knows(std::string_view uid) { return shared_.pods.find(uid) != nullptr || shared_.pods.was_deleted(uid); }

task<result<std::string>> service::create(pod_spec spec, std::string plan) {
  const auto uid = spec.uid;
  if (knows(uid)) co_return co_await await_job(uid);
  if (waiting_creates_ >= max_waiting_creates)
    co_return fail(cat(max_waiting_creates, " creates are waiting already"), fault::unavailable);
  if (shared_.pods.size() >= max_pods)
    co_return fail(cat("the daemon has ", max_pods, " pods already"), fault::unavailable);

  auto storing = shared_.disk.add(uid, to_line(spec), std::move(plan));
  shared_.pods.insert({.spec = std::move(spec)});
  ++waiting_creates_;
  const auto stored = co_await std::move(storing);
  --waiting_creates_;
  if (!stored) {
    const error cause{"the pod could not be stored: " + stored.error().message, fault::unavailable};
    shared_.pods.erase(uid, cause);
    co_return std::unexpected(cause);
  }
  submitter_.enqueue(*shared_.pods.find(uid));
  co_return co_await await_job(uid);
}

task<result<std::string>> service::await_job(std::string uid) {
  const auto asked = wall_now();
  const auto deadline = steady_now() + create_patience;
  ++waiting_creates_;
  const os::on_exit leave([this] { --waiting_creates_; });
  while (auto* self = shared_.pods.find(uid)) {
    const bool outage = !shared_.schedd.reachable && shared_.schedd.checked > asked;
    const bool in_vain = outage || stopped_ || steady_now() >= deadline || self->deleted || has_result(self->pod);
    if (self->step == stage::submitted || (in_vain && self->step != stage::storing)) {
      self->accepted = true;
      auto job = self->pod.progress.job;
      co_await shared_.pods.flush();
      co_return job;
    }
    const auto erased = co_await shared_.pods.wait_for_change(uid, in_vain ? steady_now() + 100ms : deadline);
    if (erased && !erased->message.empty()) co_return std::unexpected(*erased);
  }
  co_return std::string();
}

task<result<>> service::remove(std::string uid) {
  // From here on a create for this pod makes no job, even if the disk fails.
  shared_.pods.remember_deletion(uid, wall_now());
  bool submitting = false;
  if (auto* self = shared_.pods.find(uid)) {
    submitting = self->step == stage::submitting;
    self->deleted = true;
    self->answer.clear();
    probing_.follow(uid);
    shared_.pods.touched(uid);
  }
  auto marked = co_await shared_.disk.mark_deleted(uid, submitting);
  if (const auto* self = shared_.pods.find(uid); self != nullptr && self->pod.progress.settled) {
    shared_.pods.erase(uid);
  } else if (self != nullptr) {
    shared_.query_soon.ring();
  }
  if (!marked) co_return fail("the deletion could not be stored: " + marked.error().message, fault::unavailable);
  co_return marked;
}

surroundings service::around(const entry& self) const {
  const auto& pod = self.pod;
  const bool idle =
      pod.status == job_status::idle || (pod.status == job_status::unknown && pod.progress.state.containers.empty());
  return {.schedd_problem = shared_.schedd.reachable ? self.complaint : shared_.schedd.problem,
          .idle_reason = idle && explain_wait && !pod.adopted() ? explain_wait(pod.spec.job.needs) : "",
          .waiting_until_ready = shared_.site.probes.report_waiting_until_ready};
}

const std::string* service::status(std::string_view uid) {
  auto* self = shared_.pods.find(uid);
  if (self == nullptr || self->deleted || self->pod.adopted()) return nullptr;
  // Why a job waits changes with the pool, not with the pod.
  const auto& state = self->pod.progress.state;
  const bool waits = state.containers.empty() || state.interrupted;
  if (self->answer.empty() || (waits && steady_now() >= self->answer_until)) {
    self->answer = status_json(self->pod, around(*self));
    self->answer_until = steady_now() + 500ms;
  }
  return &self->answer;
}

std::string service::status(const field& pod) {
  const auto meta = pod["metadata"];
  const auto uid = meta["uid"].text();
  if (const auto* known = status(uid)) return *known;
  const auto* self = shared_.pods.find(uid);
  const auto job = meta["annotations"]["JobID"];
  if (self == nullptr && !job) return {};

  record stand_in{.spec = {.uid = uid,
                           .name = meta["name"].text(),
                           .space = meta["namespace"].text("default"),
                           .containers = containers_of(pod)}};
  if (self != nullptr && !self->deleted) {
    stand_in.progress = self->pod.progress;
    stand_in.status = self->pod.status;
    stand_in.hold_reason = self->pod.hold_reason;
    return status_json(stand_in, around(*self));
  }
  // With no answer, the pod would keep its last state for ever.
  std::string why = "this daemon has no record of the pod or its job; its data folder may have been lost or replaced";
  if (shared_.disk.is_damaged(uid)) why = "the pod's stored record was damaged, and its job has been removed";
  if (shared_.pods.was_deleted(uid)) why = "the pod has been deleted";
  stand_in.progress = {.job = job.text(), .failed = failure{"ContainerStatusUnknown", why, 137, wall_now()}};
  return status_json(stand_in, {});
}

strings service::uids() {
  strings all;
  shared_.pods.for_each([&](entry& self) { all.push_back(self.pod.spec.uid); });
  return all;
}

std::string service::summaries(std::span<const std::string> uids) {
  std::string text;
  for (const auto& uid : uids) {
    if (const auto* self = shared_.pods.find(uid))
      text.append(",").append(summary_json(self->pod, around(*self), self->deleted));
  }
  return text;
}

std::map<std::string_view, std::size_t> service::count_by_state() {
  std::map<std::string_view, std::size_t> counts{
      {"Pending", 0}, {"Running", 0}, {"Succeeded", 0}, {"Failed", 0}, {"Deleting", 0}};
  shared_.pods.for_each([&](entry& self) { ++counts[self.deleted ? "Deleting" : phase_of(self.pod)]; });
  return counts;
}

}  // namespace interlink::pods
