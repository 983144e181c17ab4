#include "runner/pod/usage_reporter.hpp"

#include <algorithm>

#include "common/link/packet.hpp"
#include "common/util/stored.hpp"
#include "runner/pod/pod_storage.hpp"

namespace interlink::runner {
namespace {

/// Within the 4 s that the daemon waits.
constexpr duration measure_timeout = 3s;
/// How long an answer waits for a place's first figures.
constexpr duration first_figures_timeout = 1s;
constexpr duration min_disk_period = 10s;

std::vector<link::probe_counts> counts_for_link(const probe::attempt_counts& attempts) {
  std::vector<link::probe_counts> all;
  for (const auto& [key, count] : attempts) {
    const auto [kind, result] = key;
    if (all.empty() || all.back().kind != kind) all.push_back({.kind = kind});
    if (result == probe::grade::success) all.back().successful = count;
    if (result == probe::grade::failure) all.back().failed = count;
    if (result == probe::grade::error) all.back().unknown = count;
  }
  return all;
}

}  // namespace

link::outcome fit_into_packet(link::outcome all) {
  const auto fits = [&all] { return stored::encode(all).size() <= link::max_payload; };
  if (fits()) return all;
  all.volumes.clear();
  // Without them, the sum of the layers would pass for the pod's storage.
  for (auto& each : all.usage) each.rootfs.reset();
  if (fits()) return all;
  for (auto& each : all.usage) each.probes.clear();
  return all;
}

task<link::outcome> usage_reporter::report() {
  const auto deadline = steady_now() + measure_timeout;
  const auto running = containers_->running();
  co_await refresh_disks();
  link::outcome all;
  for (const auto& each : running) {
    auto usage = co_await each.run->measure_usage(deadline);
    if (!usage) continue;
    usage->name = each.run->spec().name;
    usage->started = each.started;
    usage->rootfs = disks_.find(layer_of(*each.run));
    usage->log_bytes = std::min<std::uint64_t>(each.run->log().size(), self_->plan.max_log_bytes);
    usage->probes = counts_for_link(containers_->probe_attempts(each.index));
    all.usage.push_back(std::move(*usage));
  }
  for (const auto& volume : own_volumes(*self_)) {
    if (auto usage = disks_.find(volume)) all.volumes.push_back(std::move(*usage));
  }
  co_return fit_into_packet(std::move(all));
}

task<> usage_reporter::refresh_disks() {
  const auto running = containers_->running();
  if (is_measuring_ || running.empty()) co_return;
  auto places = own_volumes(*self_);
  for (const auto& each : running) places.push_back(layer_of(*each.run));
  const bool has_all = std::ranges::all_of(places, [this](const auto& each) { return disks_.find(each).has_value(); });
  if (steady_now() < disks_.next_due(has_all ? min_disk_period : duration::zero())) co_return;

  is_measuring_ = true;
  tasks_->spawn("the usage of disks", measure_disks(std::move(places)));
  if (!has_all && is_measuring_) co_await measured_.wait_until(steady_now() + first_figures_timeout);
}

task<> usage_reporter::measure_disks(std::vector<storage_place> places) {
  const io::on_exit finish([this] {
    is_measuring_ = false;
    measured_.notify_all();
  });
  co_await disks_.measure(std::move(places));
}

}  // namespace interlink::runner
