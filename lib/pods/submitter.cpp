#include "pods/submitter.hpp"

#include "base/log.hpp"
#include "condor/submit.hpp"
#include "pods/outcome.hpp"

namespace interlink::pods {
namespace {

constexpr std::size_t most_in_batch = 1000;
/// Each spooled job is sent its own copy of the runner before any of them can start.
constexpr std::size_t most_in_spooled_batch = 20;
/// A call of condor_submit costs as much as some 50 jobs in it.
constexpr std::size_t worth_a_call = 100;
/// One refusal could be a schedd that died in the middle of the submit.
constexpr int refusals_to_believe = 2;

}  // namespace

void submitter::enqueue(entry& self) {
  self.step = stage::queued;
  queue_.push_back(self.pod.spec.uid);
  if (!shared_->schedd.reachable) shared_->query_soon.ring();
  resume();
}

void submitter::resume() {
  if (!queue_.empty() && !std::exchange(busy_, true)) os::spawn(submit_queued());
}

void submitter::retry(const std::string& uid) {
  auto* self = shared_->pods.find(uid);
  if (self->strikes < refusals_to_believe) return enqueue(*self);
  const error refusal{"HTCondor refused the job: " + self->complaint, fault::refused};
  log::warning("pod ", uid, ": ", refusal.message);
  if (!self->accepted) return shared_->pods.erase(uid, refusal);
  fail_pod(self->pod, "JobRefused", refusal.message, wall_now(), 128);
  self->pod.progress.settled = true;
  shared_->pods.changed(*self);
}

std::size_t submitter::largest_batch() const { return shared_->tools.remote() ? most_in_spooled_batch : most_in_batch; }

strings submitter::take_batch() {
  strings batch;
  const entry* first = nullptr;
  std::erase_if(queue_, [&](const std::string& uid) {
    auto* self = shared_->pods.find(uid);
    if (self == nullptr || self->step != stage::queued || self->deleted || has_result(self->pod)) return true;
    if (first == nullptr) first = self;
    const auto limit = std::min<std::size_t>(first->batch_limit, largest_batch());
    if (batch.size() >= limit || self->batch_limit != first->batch_limit || first->pod.spec.job != self->pod.spec.job) {
      return false;
    }
    self->step = stage::submitting;
    batch.push_back(uid);
    return true;
  });
  return batch;
}

void submitter::record_outcome(const strings& batch, const result<strings>& jobs) {
  const bool refused = !jobs && jobs.error().kind == fault::refused;
  if (!jobs)
    log::warning("could not submit ", batch.size(), " job(s), the first for pod ", batch.front(), ": ",
                 jobs.error().message);
  for (std::size_t index = 0; index < batch.size(); ++index) {
    auto& self = *shared_->pods.find(batch[index]);
    self.last_query = shared_->queries;
    self.step = jobs ? stage::submitted : stage::uncertain;
    if (jobs) {
      self.pod.progress.job = jobs->at(index);
      self.complaint = {};
      shared_->pods.changed(self);
    } else {
      self.complaint = jobs.error().message;
      // Halving finds the pod that sinks a batch.
      if (refused) self.batch_limit = static_cast<std::uint16_t>((batch.size() + 1) / 2);
      self.strikes = refused && batch.size() == 1 ? self.strikes + 1 : 0;
    }
    if (!jobs || self.deleted) shared_->query_soon.ring();
  }
}

task<> submitter::gather() {
  const auto deadline = steady_now() + 60ms;
  const auto enough = std::min(worth_a_call, largest_batch());
  for (std::size_t before = 0; queue_.size() < enough && steady_now() < deadline; co_await os::sleep_for(8ms)) {
    if (std::exchange(before, queue_.size()) == queue_.size() && !shared_->disk.busy()) break;
  }
}

task<> submitter::submit_queued() {
  const condor::submit_context where{shared_->disk.instance(), runner_, shared_->tools.remote()};
  while (shared_->schedd.reachable && !shared_->stopping) {
    const auto batch = take_batch();
    if (batch.empty()) break;
    std::vector<condor::submission> rows;
    for (const auto& uid : batch) {
      const auto& spec = shared_->pods.find(uid)->pod.spec;
      rows.push_back({spec.uid, spec.name, spec.space});
    }
    auto description = condor::describe_jobs(where, shared_->pods.find(batch.front())->pod.spec.job, rows);
    const auto jobs = co_await shared_->tools.submit(std::move(description), batch.size());
    record_outcome(batch, jobs);
    // A submit that fails for no fault of the pod's is not repeated as fast as the queue can be read.
    if (!jobs && jobs.error().kind != fault::refused) co_await os::sleep_for(2s);
    if (batch.size() > 1) co_await gather();
  }
  busy_ = false;
}

}  // namespace interlink::pods
