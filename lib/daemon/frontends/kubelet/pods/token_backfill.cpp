#include "daemon/frontends/kubelet/pods/token_backfill.hpp"

#include "daemon/frontends/kubelet/pods/tokens.hpp"

namespace interlink::kubelet {
namespace {

constexpr int max_fills_at_once = 16;
constexpr int token_connections = 4;
constexpr duration fill_retry_delay = 10s;
/// For this long after a link or a token has failed, each job waits for its tokens before its submit.
constexpr duration distrust_period = 1h;

}  // namespace

token_backfill::token_backfill(const config::settings& config, k8s_client::endpoint& server, pods::service& pods,
                               event_sink emit)
    : config_(&config),
      pods_(&pods),
      emit_(std::move(emit)),
      api_(server, token_connections),
      fills_(max_fills_at_once, [this](std::string uid) { return fill(std::move(uid)); }) {}

bool token_backfill::may_defer(std::string_view namespace_name) const {
  const bool link_brings_tokens = config_->link && config_->runtime.export_pod_data;
  return link_brings_tokens && steady_now() >= distrusted_until_ && !pods_->would_spool(namespace_name);
}

void token_backfill::follow(const bound_pod& pod) {
  const auto* const record = pods_->find(pod.uid);
  if (record == nullptr) return;
  const bool lacks_its_link = !pod.is_terminal && !record->pod().progress.state.link_error.empty();
  if (lacks_its_link) distrusted_until_ = steady_now() + distrust_period;

  if (pod.start_time == 0 || !pods_->lacks_tokens(pod.uid)) return;
  const auto next_try = next_tries_.find(pod.uid);
  if (next_try == next_tries_.end() || steady_now() >= next_try->second) fills_.add(pod.uid);
}

task<> token_backfill::fill(std::string uid) {
  if (!pods_->lacks_tokens(uid)) co_return;
  const auto filled = co_await complete_plan(uid);
  if (filled || !pods_->lacks_tokens(uid)) co_return forget(uid);
  // A pod whose job waits has a sync now and then, which brings it here again.
  const auto now = steady_now();
  distrusted_until_ = now + distrust_period;
  const bool is_first_failure = next_tries_.insert_or_assign(uid, now + fill_retry_delay).second;
  if (is_first_failure) emit_(uid, {true, "FailedMount", filled.error().message});
}

task<result<>> token_backfill::complete_plan(std::string uid) {
  const auto& spec = pods_->find(uid)->pod().spec;
  const token_owner owner{spec.namespace_name, spec.name, uid};
  auto plan = co_await pods_->read_plan(uid);
  if (!plan) co_return std::unexpected(plan.error());
  // The daemon's last run has done it.
  if (plan->pending_tokens.empty()) {
    pods_->record_whole_plan(uid);
    co_return result<>();
  }
  const auto issued = co_await request_tokens(&api_, owner, plan->pending_tokens);
  if (!issued) co_return std::unexpected(issued.error());
  fill_in_tokens(*plan, *issued);
  const auto replaced = co_await pods_->replace_plan(uid, plan::encode(*plan));
  if (replaced) pods_->record_whole_plan(uid);
  co_return replaced;
}

}  // namespace interlink::kubelet
