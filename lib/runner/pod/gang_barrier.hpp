#pragma once

#include "runner/pod/container_manager.hpp"

namespace interlink::runner {

/// Holds back the containers of a gang's pod until the daemon says that all of its pods have a machine and their
/// images.
class gang_barrier {
 public:
  /// `changed` is called when any of the accessors has a new value.
  gang_barrier(pod_context& pod, std::function<void()> changed) : pod_(&pod), changed_(std::move(changed)) {}

  /// Pulls the images of all containers, and then waits. It leaves it to their runs to report a pull that keeps
  /// failing.
  task<> pull_images();
  /// The daemon's two answers. The first one holds.
  void pass();
  void requeue(std::string reason);
  /// A pod that cannot be told gives its slot back by itself, once its link has been down for the gang's timeout.
  void follow_link(const std::string& link_error, instant now);

  [[nodiscard]] journal::barrier_stage stage() const { return stage_; }
  /// What the pod waits for.
  [[nodiscard]] const std::string& message() const { return message_; }
  /// Empty unless the job is to go back to the queue.
  [[nodiscard]] const std::string& requeue_reason() const { return requeue_reason_; }

 private:
  task<> pull_image(plan::image_source source, bool is_volume);
  void set_message(std::string message);

  pod_context* pod_;
  std::function<void()> changed_;
  journal::barrier_stage stage_ = journal::barrier_stage::before;
  std::string message_;
  std::string requeue_reason_;
  std::optional<instant> link_down_since_;
};

}  // namespace interlink::runner
