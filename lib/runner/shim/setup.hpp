#pragma once

#include "runner/shim/cgroup_files.hpp"
#include "runner/shim/protocol.hpp"

namespace interlink::shim {

/// Turns what the runtime has started into the container that the pod asked for, step by step. The shim starts with
/// the privilege of the pod's user namespace, or with none where the machine allows no such namespace. A protection
/// that cannot be given fails with `fault::unavailable`. What else cannot be done becomes a notice.
class setup {
 public:
  explicit setup(const start_request& start) : start_(&start) {}

  /// A failure means that this machine needs another way to a writable root.
  result<> make_root();
  /// Fails with `fault::forbidden` if the container cannot have the user that it names.
  result<> prepare();
  /// Takes the container's user, and gives up what that user may not do. `make_process_namespace` is called, for a
  /// command that is to be process 1, while there is still the privilege for it.
  result<> drop_privilege(const std::function<result<>()>& make_process_namespace);

  [[nodiscard]] const std::string& home() const { return user_.home; }
  [[nodiscard]] const strings& notices() const { return notices_; }
  /// What of the image lies in the writable layer before the container has written anything.
  [[nodiscard]] std::int64_t copied_bytes() const { return copied_bytes_; }
  cgroup_files take_cgroup_files() { return std::move(cgroup_files_); }

 private:
  result<> choose_user();
  void add_job_account();
  result<> enter_working_directory() const;
  void set_hostname();
  result<> switch_user();
  void take_roots_groups();
  result<> map_user_with_groups();
  result<> protect_root() const;
  result<> restrict_process();
  [[nodiscard]] bool is_real_root() const { return user_.user == 0 && start_->subordinate_ids; }

  const start_request* start_;
  account user_;
  strings notices_;
  cgroup_files cgroup_files_;
  std::int64_t copied_bytes_ = 0;
};

}  // namespace interlink::shim
