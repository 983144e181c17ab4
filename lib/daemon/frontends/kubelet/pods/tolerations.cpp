#include "daemon/frontends/kubelet/pods/tolerations.hpp"

#include "common/util/log.hpp"
#include "daemon/frontends/kubelet/pods/start_queue.hpp"

namespace interlink::kubelet {
namespace {

/// What the API server's admission plugin DefaultTolerationSeconds gives.
constexpr int default_toleration_seconds = 300;
constexpr duration raise_spacing = 20ms;
constexpr duration raise_idle_pause = 250ms;
constexpr duration raise_retry_in_an_outage = 10s;
constexpr duration raise_retry_after_a_refusal = 2min;

bool is_default_toleration(const field& toleration) {
  const auto key = toleration["key"].text();
  const bool is_of_a_lost_node = key == "node.kubernetes.io/not-ready" || key == "node.kubernetes.io/unreachable";
  return is_of_a_lost_node && toleration["operator"].text() == "Exists" && toleration["effect"].text() == "NoExecute" &&
         toleration["tolerationSeconds"].number(0, INT64_MIN, INT64_MAX) == default_toleration_seconds;
}

}  // namespace

std::optional<json::array> raised_tolerations(const field& pod, int seconds) {
  const auto tolerations = pod["spec"]["tolerations"].items();
  if (seconds <= default_toleration_seconds || std::ranges::none_of(tolerations, is_default_toleration))
    return std::nullopt;
  json::array raised;
  for (const auto& each : tolerations) {
    raised.push_back(each.value());
    if (is_default_toleration(each)) raised.back().as_object()["tolerationSeconds"] = seconds;
  }
  return raised;
}

void toleration_raiser::start() {
  tasks_.supervise("raising tolerations", [this] { return run(); });
}

void toleration_raiser::update(const bound_pod& pod, const field& object) {
  if (pod.is_terminal || pod.deletion_grace) return forget(pod.uid);
  const auto raised = try_parse([&] { return raised_tolerations(object, seconds_); });
  if (!raised) report_failure(pod.uid, raised.error().message);
  if (!raised || !*raised) return forget(pod.uid);

  const auto [place, is_new] = by_uid_.try_emplace(pod.uid, pod.namespace_name, pod.name, steady_now());
  place->second.tolerations = to_text(**raised);
  place->second.awaits_first_start = pod.start_time == 0;
  if (is_new) schedule_.set(pod.namespace_name, pod.uid, steady_now() + delay_);
}

void toleration_raiser::forget(const std::string& uid) {
  by_uid_.erase(uid);
  schedule_.cancel(uid);
}

void toleration_raiser::report_failure(const std::string& uid, const std::string& why) {
  emit_(uid,
        {true, "TolerationsNotRaised", "Kubernetes will evict the pod if the daemon is away for five minutes: " + why});
}

task<> toleration_raiser::run() {
  for (;;) {
    co_await await_lease_();
    const auto due = schedule_.take_due(steady_now());
    if (due.empty()) co_await io::sleep_for(raise_idle_pause);
    for (const auto& uid : due) {
      co_await io::isolate("the tolerations of pod " + uid, raise(uid));
      co_await io::sleep_for(raise_spacing);
    }
  }
}

task<> toleration_raiser::raise(std::string uid) {
  if (!by_uid_.contains(uid)) co_return;
  const auto pending = by_uid_.at(uid);
  // An edit just before its start would make that fail with a conflict, and it has no job to lose yet.
  const bool may_wait = pending.awaits_first_start || steady_now() < pending.seen_at + start_queue::max_postponement;
  if (may_wait && is_in_a_burst_(pending.namespace_name))
    co_return schedule_.set(pending.namespace_name, uid, steady_now() + delay_);

  // The list is replaced whole. If another has added to it meanwhile, the API server refuses this.
  const json::object changes{{"metadata", json::object{{"uid", uid}}},
                             {"spec", json::object{{"tolerations", parse_json(pending.tolerations).value()}}}};
  const auto patched = co_await api_.patch(k8s_client::path_of(pending.namespace_name, "pods", pending.name), changes);
  if (patched || patched.error().kind == fault::not_found) co_return forget(uid);
  if (!by_uid_.contains(uid)) co_return;

  const auto now = steady_now();
  const bool is_overtaken = by_uid_.at(uid).tolerations != pending.tolerations;
  if (is_overtaken || patched.error().kind == fault::unavailable)
    co_return schedule_.set(pending.namespace_name, uid, now + raise_retry_in_an_outage);
  schedule_.set(pending.namespace_name, uid, now + raise_retry_after_a_refusal);
  if (!std::exchange(by_uid_.at(uid).has_failed, true)) report_failure(uid, patched.error().message);
  if (now < quiet_until_) co_return;
  quiet_until_ = now + raise_retry_after_a_refusal;
  log::warning("pod ", uid,
               ": cannot raise its tolerations to Kubernetes.OutageToleranceSeconds: ", patched.error().message);
}

}  // namespace interlink::kubelet
