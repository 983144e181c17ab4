#include "runner/pod/gang_barrier.hpp"

namespace interlink::runner {
namespace {

constexpr int max_gang_pull_tries = 3;
constexpr duration gang_pull_pause = 10s;

}  // namespace

void gang_barrier::set_message(std::string message) {
  message_ = std::move(message);
  changed_();
}

task<> gang_barrier::pull_images() {
  const auto& plan = pod_->self->plan;
  // An update can change the plan's containers during a pull.
  const auto containers = plan.containers;
  for (const auto& each : containers) {
    if (!each.image.empty()) co_await pull_image(plan::image_of(each), false);
  }
  for (const auto& volume : plan.volumes) {
    if (volume.image && volume.is_pulled()) co_await pull_image(*volume.image, true);
  }
  if (stage_ == journal::barrier_stage::before) stage_ = journal::barrier_stage::waiting;
  set_message("it has its machine and its images, and waits for the other pods of its gang");
}

task<> gang_barrier::pull_image(plan::image_source source, bool is_volume) {
  const image_store::progress on_progress = std::bind_front(&gang_barrier::set_message, this);
  const auto without_value = [](const auto& /*found*/) {};
  const bool may_mount = pod_->sandbox.namespaces.has_value();
  for (int tries = 1;; ++tries) {
    result<> pulled;
    if (is_volume)
      pulled = (co_await pod_->images.get_volume(source, pod_->runtime, on_progress)).transform(without_value);
    if (!is_volume)
      pulled = (co_await pod_->images.get(source, pod_->runtime, may_mount, on_progress)).transform(without_value);
    if (pulled || pulled.error().kind != fault::unavailable || tries == max_gang_pull_tries) co_return;
    set_message(one_line(pulled.error().message));
    co_await io::sleep_for(gang_pull_pause);
  }
}

void gang_barrier::pass() {
  if (requeue_reason_.empty()) stage_ = journal::barrier_stage::passed;
  changed_();
}

void gang_barrier::requeue(std::string reason) {
  if (stage_ != journal::barrier_stage::passed && requeue_reason_.empty()) requeue_reason_ = std::move(reason);
  changed_();
}

void gang_barrier::follow_link(const std::string& link_error, instant now) {
  if (link_error.empty()) return link_down_since_.reset();
  if (!link_down_since_) link_down_since_ = now;
  if (now >= *link_down_since_ + std::chrono::seconds(pod_->self->plan.gang_timeout))
    requeue(cat("on ", pod_->self->machine, ", it could not hear of its gang: ", link_error));
}

}  // namespace interlink::runner
