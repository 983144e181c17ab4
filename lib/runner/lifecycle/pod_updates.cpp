#include "runner/lifecycle/pod_updates.hpp"

#include <algorithm>

#include "common/util/stored.hpp"

namespace interlink::lifecycle {
namespace {

/// A pod that starts sooner than this after it was planned waits for nothing, and costs the API server no call.
constexpr timestamp update_is_fresh_for = 10 * one_second;

void take_image(plan::container& to, const plan::container& from) {
  to.image = from.image;
  to.pull = from.pull;
  to.login = from.login;
  to.more_logins = from.more_logins;
  to.image_roots = from.image_roots;
}

void take_limits(plan::container& to, const plan::container& from) {
  to.memory_limit = from.memory_limit;
  to.millicpu_limit = from.millicpu_limit;
  to.resize_key = from.resize_key;
}

void take_probe_command(std::optional<k8s::probe>& to, const std::optional<k8s::probe>& from) {
  if (to && from) to->action.command = from->action.command;
}

/// The variables, and all that they may be expanded into.
void take_variables(plan::container& to, const plan::container& from) {
  to.env = from.env;
  to.file_variables = from.file_variables;
  to.command = from.command;
  to.args = from.args;
  to.script = from.script;
  for (auto& mount : to.mounts) {
    const auto same = std::ranges::find(from.mounts, mount.path, &k8s::mount::path);
    if (same != from.mounts.end()) mount.sub_path = same->sub_path;
  }
  take_probe_command(to.probes.startup, from.probes.startup);
  take_probe_command(to.probes.readiness, from.probes.readiness);
  take_probe_command(to.probes.liveness, from.probes.liveness);
}

/// The daemon has planned `fresh` under today's settings, so only what Kubernetes lets change is taken from it.
void merge_container(plan::container& current, const plan::container& fresh, const plan::container& submitted) {
  current.config_error = fresh.config_error;
  current.edited_image = fresh.edited_image;
  if (!fresh.config_error.empty()) return;
  take_variables(current, fresh);
  take_image(current, fresh.edited_image.empty() ? submitted : fresh);
}

}  // namespace

bool takes_a_restart(const plan::container& running, const plan::container& wanted) {
  return running.edited_image != wanted.edited_image || running.resize_key != wanted.resize_key;
}

pod_updates::pod_updates(plan::pod_plan& plan, journal::update_state slot, std::string machine_address)
    : plan_(&plan), machine_address_(std::move(machine_address)), state_(std::move(slot)) {
  if (plan.updated_at != 0) submitted_ = plan.containers;
}

bool pod_updates::should_ask(const plan::container& spec, bool is_repeat, bool follows_others, timestamp now) const {
  if (plan_->updated_at == 0) return false;
  const bool is_stale = now >= plan_->updated_at + update_is_fresh_for;
  return is_stale || is_repeat || (spec.reads_objects && follows_others);
}

std::vector<changed_container> pod_updates::apply(const plan::pod_update& update, const std::string& resize_error,
                                                  timestamp now) {
  answered_ = std::max(answered_, update.answers);
  if (update.fingerprint == 0 || plan_->updated_at == 0) return {};
  plan_->updated_at = now;
  plan_->deadline = update.deadline;
  state_.fingerprint = update.fingerprint;
  state_.resize = journal::resize_outcome::applied;
  if (!resize_error.empty()) state_.resize = journal::resize_outcome::blocked;
  if (!update.infeasible_resize.empty()) state_.resize = journal::resize_outcome::infeasible;
  state_.resize_error = update.infeasible_resize.empty() ? resize_error : update.infeasible_resize;
  const bool resizes = state_.resize == journal::resize_outcome::applied;
  if (resizes) plan_->memory_limit = update.memory_limit;

  const auto before = plan_->containers;
  auto& containers = plan_->containers;
  for (std::size_t index = 0; index < update.containers.size(); ++index) {
    const auto& fresh = update.containers[index];
    if (index >= submitted_.size()) {
      containers.resize(std::max(containers.size(), index + 1));
      containers[index] = fresh;
      continue;
    }
    merge_container(containers[index], fresh, submitted_[index]);
    if (resizes) take_limits(containers[index], fresh);
  }
  plan::fill_in_addresses(*plan_, machine_address_);

  std::vector<changed_container> changed;
  for (std::size_t index = 0; index < before.size(); ++index) {
    if (stored::encode(before[index]) != stored::encode(containers[index]))
      changed.push_back({index, takes_a_restart(before[index], containers[index])});
  }
  return changed;
}

std::optional<journal::update_state> pod_updates::state() const {
  if (plan_->updated_at == 0) return std::nullopt;
  return state_;
}

}  // namespace interlink::lifecycle
