#pragma once

#include "common/journal/state.hpp"
#include "common/plan/update.hpp"

namespace interlink::lifecycle {

/// Whether a run of `running` must end, for the container to become `wanted`.
bool takes_a_restart(const plan::container& running, const plan::container& wanted);

/// A container of the plan that an update has changed.
struct changed_container {
  std::size_t index = 0;
  bool takes_a_restart = false;
  bool operator==(const changed_container&) const = default;
};

/// Keeps the plan of a node's pod up to date, and says when a container that is about to start should ask for an
/// update first. It does no IO and reads no clock.
class pod_updates {
 public:
  /// `slot` has only its sizes.
  pod_updates(plan::pod_plan& plan, journal::update_state slot, std::string machine_address);

  /// `is_repeat`: the container has run, or tried to. `follows_others`: another container may have changed an object.
  [[nodiscard]] bool should_ask(const plan::container& spec, bool is_repeat, bool follows_others, timestamp now) const;
  /// Returns the number of the request, which reaches the daemon with the next snapshot.
  std::uint32_t ask() { return ++state_.wanted; }
  /// As under a kubelet that has lost its API server, a container starts with what is known if no answer can come.
  [[nodiscard]] bool may_be_answered(std::uint32_t request) const { return request > answered_ && !is_link_down_; }
  void set_link_down(bool is_down) { is_link_down_ = is_down; }

  /// Changes the plan, and appends its new containers. With a `resize_error` the limits stay as they are for now.
  std::vector<changed_container> apply(const plan::pod_update& update, const std::string& resize_error, timestamp now);

  /// For the snapshot. Nothing unless the plan takes updates.
  [[nodiscard]] std::optional<journal::update_state> state() const;

 private:
  plan::pod_plan* plan_;
  std::vector<plan::container> submitted_;  // as the job came with them
  std::string machine_address_;
  journal::update_state state_;
  std::uint32_t answered_ = 0;
  bool is_link_down_ = false;
};

}  // namespace interlink::lifecycle
