#pragma once

#include <memory>

#include "common/io/loop.hpp"
#include "runner/htcondor/delegation.hpp"
#include "runner/htcondor/job.hpp"
#include "runner/lifecycle/container_fsm.hpp"

namespace interlink::runner {

/// The cgroup of one launch of a container: see `delegation.hpp`. The shim moves itself there, and so all that it
/// starts.
class container_cgroup {
 public:
  /// `directory` must be new, in the pod's cgroup. A failure leaves nothing behind.
  static result<std::shared_ptr<container_cgroup>> make(const std::string& directory, const job& self,
                                                        const plan::container& spec);
  container_cgroup(std::string directory, oom_killer killer) : directory_(std::move(directory)), killer_(killer) {}

  /// A process that writes "0" to this joins.
  [[nodiscard]] result<io::file> open_procs() const;
  result<> set_limits(const plan::container& spec);
  /// In the form of the shim's response to `measures_usage`.
  [[nodiscard]] std::optional<shim::response> measure() const;
  /// Whether the container has been killed for memory, and at which limit.
  [[nodiscard]] lifecycle::oom_cause oom_cause() const;

  /// Kills the container once it is past its memory limit, where the kernel is not to. It ends with `remove`.
  static task<> enforce_memory_limit(std::shared_ptr<container_cgroup> self);
  /// Kills what is left in it first.
  static task<> remove(std::shared_ptr<container_cgroup> self);

 private:
  result<> create(const job& self, const plan::container& spec);
  [[nodiscard]] result<> write(std::string_view name, std::string_view value) const;
  void kill() const;
  [[nodiscard]] bool try_to_remove() const;
  [[nodiscard]] std::string leaf() const { return directory_ + "/processes"; }

  std::string directory_;
  oom_killer killer_;
  std::int64_t memory_limit_ = 0;
  bool has_killed_for_memory_ = false;
  bool is_being_removed_ = false;
};

}  // namespace interlink::runner
