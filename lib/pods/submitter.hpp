#pragma once

#include "pods/context.hpp"

namespace interlink::pods {

/// Gives stored pods their jobs, one condor_submit at a time. Pods that arrive meanwhile share the next, so a lone
/// pod never waits. A pod is submitted again only when the queue and the history have both shown that it has no job.
class submitter {
 public:
  submitter(context& shared, std::string runner) : shared_(&shared), runner_(std::move(runner)) {}

  void enqueue(entry& self);
  /// An uncertain pod has turned out to have no job.
  void retry(const std::string& uid);
  /// The schedd answers again.
  void resume();
  [[nodiscard]] bool busy() const { return busy_; }

 private:
  /// In a burst, waits a moment for the creates that are still arriving.
  task<> gather();
  task<> submit_queued();
  [[nodiscard]] std::size_t largest_batch() const;
  strings take_batch();
  void record_outcome(const strings& batch, const result<strings>& jobs);

  context* shared_;
  std::string runner_;
  std::deque<std::string> queue_;
  bool busy_ = false;
};

}  // namespace interlink::pods
