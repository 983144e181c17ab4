#pragma once

#include <algorithm>
#include <memory>

#include "os/files.hpp"
#include "os/loop.hpp"
#include "pods/record.hpp"

namespace interlink::pods {

/// The data folder, which docs/internals.md lays out. Changes are made on the helper thread, in the order of the
/// calls, and those that wait at the same time share one flush.
class store {
 public:
  struct deletion {
    std::string uid;
    timestamp time = 0;
  };

  /// Refuses a folder that another daemon uses, or that a later release has written.
  static task<result<std::unique_ptr<store>>> open(std::string root);

  [[nodiscard]] const std::string& instance() const { return instance_; }
  [[nodiscard]] std::string pod_folder(std::string_view uid) const { return cat(root_, "/pods/", uid); }
  [[nodiscard]] std::string journal_folder() const { return root_ + "/journals"; }
  [[nodiscard]] std::string journal_path(std::string_view uid) const { return cat(root_, "/journals/", uid); }

  /// At the start: hands over every pod, adopts the Python plugin's jobs, and clears away what belongs to no pod.
  result<> load(const std::function<void(record)>& take);
  /// Oldest first.
  [[nodiscard]] std::vector<deletion> load_deletions() const;
  /// Whether the pod's record was found unreadable.
  [[nodiscard]] bool is_damaged(std::string_view uid) const { return std::ranges::contains(damaged_, uid); }

  [[nodiscard]] bool busy() const { return applying_; }

  /// These two are on the disk when they return.
  task<result<>> add(std::string uid, std::string spec_line, std::string plan);
  /// Also erases the plan, which holds the pod's secrets. `submitting` leaves an empty file in its place, since a
  /// missing one would fail the submit for the whole batch.
  task<result<>> mark_deleted(std::string uid, bool submitting = false);

  /// `drop_plan`: no job will read it again.
  task<result<>> save(std::string uid, std::string progress_line, bool drop_plan);
  void erase(const pod_spec& spec);
  void forget_deletion(const std::string& uid);

 private:
  struct change;

  explicit store(std::string root) : root_(std::move(root)) {}
  result<> read_instance();
  result<> load_pod(const std::string& uid, const std::function<void(record)>& take);
  [[nodiscard]] std::string record_path(std::string_view uid) const { return pod_folder(uid) + "/record"; }
  [[nodiscard]] std::string plan_path(std::string_view uid) const { return cat(pod_folder(uid), "/", plan::plan_file); }
  std::shared_ptr<change> queue(std::function<result<>()> work, strings to_flush = {});
  static task<result<>> wait_for(std::shared_ptr<change> queued);
  task<> apply_changes();

  std::string root_;
  std::string instance_;
  os::file lock_;
  strings damaged_;
  std::vector<std::shared_ptr<change>> pending_;
  bool applying_ = false;
};

}  // namespace interlink::pods
