#pragma once

#include "cli/leave_jobs.hpp"
#include "daemon/jobs/store/data_directory.hpp"

namespace interlink::cli {

/// The data directory of a daemon that is to leave. A daemon that runs deletes its pods itself. Otherwise this takes
/// its place, and keeps the directory locked. To be destroyed outside the loop.
class leaving_directory {
 public:
  explicit leaving_directory(std::string root) : root_(std::move(root)) {}

  /// Locks the directory unless a daemon has it, and then gives its records to `jobs`.
  task<result<>> take_if_unused(daemon_jobs* jobs);
  [[nodiscard]] bool has_daemon() const { return !disk_; }

  /// The next two are to be repeated while they give `fault::unavailable`.
  /// Succeeds once no daemon of this directory will take another pod.
  task<result<>> stop_admission(daemon_jobs* jobs);
  /// Succeeds once `jobs` have gone, and with them the records, with the pods' secrets and logs.
  task<result<>> remove_pods(daemon_jobs* jobs);
  [[nodiscard]] result<> finish() const;

 private:
  std::string root_;
  bool has_requested_ = false;
  std::vector<jobs::pod_spec> records_;
  std::unique_ptr<store::data_directory> disk_;
};

}  // namespace interlink::cli
