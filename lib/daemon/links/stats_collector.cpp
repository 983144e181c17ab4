#include "daemon/links/stats_collector.hpp"

namespace interlink::links {
namespace {

constexpr int max_measurements_at_once = 256;
/// Within the 10 s that metrics-server waits.
constexpr duration round_timeout = 7s;
constexpr duration measurement_timeout = 4s;
constexpr duration cache_lifetime = 1s;

/// The names come from the execute machine, and go into metrics as they are.
void drop_unknown_containers(const jobs::pod_spec& spec, std::vector<link::container_usage>& all) {
  std::set<std::string> names;
  for (const auto& each : spec.containers) names.insert(each.name);
  std::erase_if(all, [&](const link::container_usage& each) { return names.erase(each.name) == 0; });
}

}  // namespace

/// What the workers of one round share.
struct stats_collector::round {
  strings waiting;  // the UIDs that no worker has taken yet
  instant deadline = steady_now() + round_timeout;
  int workers = 0;
  io::auto_reset_event done;
  node_usage found;
};

link::container_usage pod_usage::total() const {
  link::container_usage sum{.started = created};
  for (const auto& each : containers) {
    sum.cpu_nanoseconds += each.cpu_nanoseconds;
    sum.cpu_nanocores += each.cpu_nanocores;
    sum.memory_bytes += each.memory_bytes;
  }
  return sum;
}

task<> stats_collector::measure_pod(std::shared_ptr<round> work, std::string uid) {
  const link::request request{.what = link::request_type::usage};
  auto response = co_await context_.links->send_request(uid, request, "",
                                                        std::min(work->deadline, steady_now() + measurement_timeout));
  const auto* const pod = context_.pods->find(uid);
  if (!response || pod == nullptr) co_return;
  const auto& spec = pod->pod().spec;
  drop_unknown_containers(spec, response->usage);
  if (response->usage.empty()) co_return;
  pod_usage measured{uid, spec.name, spec.namespace_name, spec.created, wall_now(), std::move(response->usage)};
  for (const auto& each : spec.containers) measured.images[each.name] = each.image.str();
  work->found.pods.push_back(std::move(measured));
}

task<> stats_collector::run_worker(std::shared_ptr<round> work) {
  const io::on_exit leave([&work] {
    if (--work->workers == 0) work->done.notify();
  });
  while (!work->waiting.empty() && steady_now() < work->deadline) {
    const auto uid = std::move(work->waiting.back());
    work->waiting.pop_back();
    co_await io::isolate("the usage of pod " + uid, measure_pod(work, uid));
  }
}

void stats_collector::sum_node_usage(node_usage& found) {
  found.measured = wall_now();
  found.total = {.started = started_, .cpu_nanoseconds = last_ ? last_->total.cpu_nanoseconds : 0};
  std::erase_if(cpu_by_pod_, [this](const auto& entry) { return context_.pods->find(entry.first) == nullptr; });
  for (const auto& pod : found.pods) {
    const auto sum = pod.total();
    const auto before = std::exchange(cpu_by_pod_[pod.uid], sum.cpu_nanoseconds);
    found.total.cpu_nanoseconds += sum.cpu_nanoseconds - std::min(before, sum.cpu_nanoseconds);
    found.total.cpu_nanocores += sum.cpu_nanocores;
    found.total.memory_bytes += sum.memory_bytes;
  }
}

task<std::shared_ptr<const node_usage>> stats_collector::read() {
  const auto lock = co_await round_lock_.acquire();
  if (last_ && steady_now() < last_read_ + cache_lifetime) co_return last_;
  const auto work = std::make_shared<round>();
  work->waiting = context_.links->linked_pods();
  std::erase_if(work->waiting, [this](const std::string& uid) {
    const auto* const pod = context_.pods->find(uid);
    return pod == nullptr || pod->pod().spec.node != node_;
  });
  work->workers = std::clamp<int>(static_cast<int>(work->waiting.size()), 1, max_measurements_at_once);
  for (int count = 0; count < work->workers; ++count) tasks_.spawn("the usage of pods", run_worker(work));
  co_await work->done.wait_until();

  sum_node_usage(work->found);
  last_ = std::make_shared<const node_usage>(std::move(work->found));
  last_read_ = steady_now();
  co_return last_;
}

}  // namespace interlink::links
