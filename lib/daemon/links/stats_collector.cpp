#include "daemon/links/stats_collector.hpp"

namespace interlink::links {
namespace {

constexpr int max_measurements_at_once = 256;
/// Within the 10 s that metrics-server waits.
constexpr duration round_timeout = 7s;
constexpr duration measurement_timeout = 4s;
constexpr duration cache_lifetime = 1s;

bool may_name_a_volume(std::string_view name) { return !name.empty() && name.size() <= 63 && is_word(name, "-"); }

probe::attempt_counts attempts_in(const std::vector<link::probe_counts>& reported) {
  probe::attempt_counts attempts;
  for (const auto& each : reported) {
    attempts[{each.kind, probe::grade::success}] = each.successful;
    attempts[{each.kind, probe::grade::failure}] = each.failed;
    attempts[{each.kind, probe::grade::error}] = each.unknown;
  }
  // As under a kubelet, a series begins with its first attempt.
  std::erase_if(attempts, [](const auto& series) { return series.second == 0; });
  return attempts;
}

}  // namespace

pod_usage checked_usage(const jobs::record& pod, link::outcome answer, timestamp now) {
  pod_usage checked{pod.spec.uid, pod.spec.name, pod.spec.namespace_name, pod.spec.created, now};
  for (auto& each : answer.usage) {
    const auto* const container = pod.find_container(each.name);
    if (container == nullptr || checked.images.contains(each.name)) continue;
    checked.images[each.name] = container->image.str();
    if (each.rootfs) each.rootfs->measured = std::clamp<timestamp>(each.rootfs->measured, 0, now);
    checked.containers.push_back(std::move(each));
  }
  std::set<std::string> volumes;
  for (auto& each : answer.volumes) {
    if (!may_name_a_volume(each.name) || !volumes.insert(each.name).second) continue;
    each.measured = std::clamp<timestamp>(each.measured, 0, now);
    checked.volumes.push_back(std::move(each));
  }
  return checked;
}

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
  auto measured = checked_usage(pod->pod(), std::move(*response), wall_now());
  if (!measured.containers.empty()) work->found.pods.push_back(std::move(measured));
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

task<std::vector<probe_series>> stats_collector::read_probes() {
  const auto usage = co_await read();
  // By UID and container. The runner may have probed one run of a container, and the daemon another.
  std::map<std::pair<std::string, std::string>, probe_series> by_container;
  const auto add = [&by_container](const probe_series& found) {
    const auto [known, is_new] = by_container.try_emplace({found.uid, found.container}, found);
    if (is_new) return;
    for (const auto& [key, count] : found.attempts) known->second.attempts[key] += count;
  };
  for (const auto& pod : usage->pods) {
    for (const auto& each : pod.containers) {
      if (!each.probes.empty()) add({pod.uid, pod.name, pod.namespace_name, each.name, attempts_in(each.probes)});
    }
  }
  context_.pods->for_each([&](const pods::entry& each) {
    const auto& spec = each.pod().spec;
    if (spec.node != node_) return;
    for (const auto& [container, attempts] : each.probe_attempts)
      add({spec.uid, spec.name, spec.namespace_name, container, attempts});
  });
  std::vector<probe_series> all;
  all.reserve(by_container.size());
  for (auto& [key, series] : by_container) all.push_back(std::move(series));
  co_return all;
}

}  // namespace interlink::links
