#include "daemon/links/gang_coordinator.hpp"

#include "daemon/jobs/state/progress.hpp"

namespace interlink::links {
namespace {

/// Each step looks at all pods of all gangs, so changes that come together share one.
constexpr duration min_gang_step_pause = 50ms;
constexpr int max_answers_at_once = 256;
constexpr duration answer_timeout = 5s;

constexpr metrics::family gang_tries{"interlink_gang_tries_total", "Tries of gangs to gather, by how they ended."};

jobs::member_stage stage_of_member(const jobs::job_fsm& job, bool has_link) {
  using enum jobs::member_stage;
  const auto& state = job.pod().progress.state;
  if (jobs::containers_have_succeeded(job.pod())) return succeeded;
  const bool has_a_runner = !state.containers.empty() && !state.interrupted;
  if (!has_a_runner) {
    const bool is_starting = job.observed().status == jobs::job_status::running && state.at.attempt == 0;
    return is_starting ? preparing : queued;
  }
  if (state.barrier == journal::barrier_stage::passed) return started;
  return state.barrier == journal::barrier_stage::waiting && has_link ? waiting : preparing;
}

}  // namespace

gang_coordinator::gang_coordinator(pods::service& pods, link_server& links)
    : pods_(&pods),
      links_(&links),
      sends_(max_answers_at_once, [this](std::string uid) { return send_answer(std::move(uid)); }) {}

void gang_coordinator::start() {
  for (auto& uid : pods_->uids()) {
    if (pods_->find(uid)->pod().spec.gang) members_.insert(std::move(uid));
  }
  const auto add_member = [this](const jobs::pod_spec& spec, plan::pod_plan& /*plan*/) {
    if (!spec.gang) return;
    members_.insert(spec.uid);
    changed_.notify();
  };
  const auto follow = [this](const std::string& uid) {
    if (members_.contains(uid)) changed_.notify();
  };
  subscriptions_ = {pods_->on_new_plan.subscribe(add_member), pods_->on_change().subscribe(follow),
                    links_->on_link.subscribe(follow)};
  step();
  tasks_.supervise("the gangs", [this] { return run(); });
}

task<> gang_coordinator::run() {
  for (;;) {
    co_await changed_.wait_until(members_.empty() ? instant::max() : steady_now() + 1s);
    const auto began = steady_now();
    step();
    co_await io::sleep_for(std::max<duration>(min_gang_step_pause, 20 * (steady_now() - began)));
  }
}

std::map<std::string, jobs::gang_view> gang_coordinator::view_gangs() {
  std::erase_if(members_, [this](const std::string& uid) {
    const auto* const job = pods_->find(uid);
    if (job == nullptr || job->is_deleted()) return true;
    return jobs::has_result(job->pod()) && !jobs::containers_have_succeeded(job->pod());
  });
  std::map<std::string, jobs::gang_view> gangs;
  for (const auto& uid : members_) {
    const auto& job = *pods_->find(uid);
    const auto& spec = job.pod().spec;
    const auto membership = spec.gang.value_or(plan::gang_membership{});
    auto& gang = gangs[cat(spec.namespace_name, "/", membership.name)];
    gang.size = std::max(gang.size, membership.size);
    gang.timeout = std::max<timestamp>(gang.timeout, membership.timeout * one_second);
    gang.members.push_back({.uid = uid,
                            .stage = stage_of_member(job, links_->is_up(uid)),
                            .attempt = job.pod().progress.state.at.attempt,
                            .created = spec.created,
                            .not_before = job.not_before(),
                            .needs_gpus = spec.job.needs.gpus > 0});
  }
  return gangs;
}

void gang_coordinator::step() {
  answers_.clear();
  if (pods_->stands_by()) return;
  const auto gangs = view_gangs();
  for (const auto& [name, actions] : fsm_.step(gangs, wall_now())) {
    for (const auto& member : gangs.at(name).members) pods_->defer(member.uid, actions.not_before);
    for (const auto& uid : actions.to_start) answers_[uid] = {.what = link::request_type::start};
    for (const auto& uid : actions.to_requeue)
      answers_[uid] = {.what = link::request_type::requeue, .name = actions.requeue_reason};
  }
  for (auto& [uid, answer] : answers_) {
    const auto* const job = pods_->find(uid);
    if (job != nullptr) answer.after = job->pod().progress.state.at;
    sends_.add(uid);
  }
  metrics::counter(gang_tries, R"(outcome="started")") = fsm_.counts().started;
  metrics::counter(gang_tries, R"(outcome="timed_out")") = fsm_.counts().timed_out;
  metrics::counter(gang_tries, R"(outcome="gave_way")") = fsm_.counts().gave_way;
}

task<> gang_coordinator::send_answer(std::string uid) {
  const auto answer = answers_.find(uid);
  if (answer != answers_.end()) co_await links_->send_request(uid, answer->second, "", steady_now() + answer_timeout);
}

}  // namespace interlink::links
