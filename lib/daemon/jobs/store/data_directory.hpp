#pragma once

#include <algorithm>
#include <memory>

#include "common/io/files.hpp"
#include "common/io/task_group.hpp"
#include "daemon/jobs/state/record.hpp"
#include "daemon/jobs/store/reserve.hpp"

namespace interlink::store {

/// The data directory, which docs/design/stored-formats.md lays out. Changes are made on the helper thread, in the
/// order of the calls, and those that wait at the same time share one flush.
class data_directory {
 public:
  struct deletion {
    std::string uid;
    timestamp time = 0;
  };

  /// Refuses a directory that another daemon uses (`fault::conflict`), or that a later release has written. It waits
  /// for the lock, since a daemon that is killed as it starts a tool leaves that with the child for a moment.
  static task<result<std::unique_ptr<data_directory>>> open(std::string root, duration lock_timeout = 3s);
  /// Reads the id without opening the directory, which a daemon may have. `fault::not_found`: none has ever had it.
  static result<std::string> instance_of(const std::string& root);
  /// Waits for the changes that have been queued. A coroutine must await this before it destroys the directory.
  task<> close() { return tasks_.join(); }

  [[nodiscard]] const std::string& instance() const { return instance_; }
  [[nodiscard]] std::string pod_directory(std::string_view uid) const { return cat(root_, "/pods/", uid); }
  [[nodiscard]] std::string journal_directory() const { return root_ + "/journals"; }
  [[nodiscard]] std::string journal_path(std::string_view uid) const { return cat(root_, "/journals/", uid); }

  /// At the start: hands over every pod, adopts the Python plugin's jobs, and clears away what belongs to no pod.
  /// These two fail if anything cannot be read, since a pod that is overlooked would lose its logs.
  result<> load(const std::function<void(jobs::record)>& take);
  /// Oldest first.
  [[nodiscard]] result<std::vector<deletion>> load_deletions() const;
  /// Whether the pod's record was found unreadable.
  [[nodiscard]] bool is_damaged(std::string_view uid) const { return std::ranges::contains(damaged_, uid); }

  /// The schedd that each name of AccessPoints stands for. These two block, and are for the start and for a reload.
  [[nodiscard]] result<string_map> load_schedds() const;
  [[nodiscard]] result<> save_schedds(string_map schedds) const;

  /// The nodes of the interLinks that have had pods here. The first blocks, and is for the start.
  [[nodiscard]] result<strings> load_virtual_nodes() const { return io::read_directory(root_ + "/virtual-nodes"); }
  void add_virtual_node(const std::string& name);

  /// Whether any `add` has yet to return.
  [[nodiscard]] bool is_adding_pods() const { return adds_under_way_ > 0; }

  /// Polls the disk's free space until it is cancelled.
  task<> poll_free_space();
  /// A write has found no room.
  void release_reserve();
  /// Names the disk while it is full; otherwise empty.
  [[nodiscard]] const std::string& error_message() const { return error_message_; }

  /// These two are on the disk when they succeed. They fail at the deadline, and may then still be carried out.
  /// A full disk takes no pod, since what room it has is for those that run.
  task<result<>> add(std::string uid, std::string spec_line, std::string plan, instant deadline);
  /// Also erases the plan, which holds the pod's secrets. `submitting` leaves an empty file in its place, since a
  /// missing one would fail the submit for the whole batch.
  task<result<>> mark_deleted(std::string uid, bool submitting, instant deadline);

  task<result<std::string>> read_plan(std::string uid) const;
  /// A job that starts meanwhile gets the old plan or the new, and so does one after a crash. An erased plan stays so.
  task<result<>> replace_plan(std::string uid, std::string plan);

  /// Writes a record that was made from a job. If that fails, the next start makes it again.
  void add_recovered(const jobs::record& pod);
  /// Once a pod is settled, no job will read its plan again, and that goes.
  task<result<>> save(const jobs::record& pod, bool durably);
  void erase(const jobs::pod_spec& spec);
  void forget_deletion(const std::string& uid);

 private:
  struct change;

  explicit data_directory(std::string root) : root_(std::move(root)) {}
  result<> read_instance();
  [[nodiscard]] result<> write_record(const std::string& uid, const std::string& lines) const;
  result<> load_pod(const std::string& uid, const std::function<void(jobs::record)>& take);
  [[nodiscard]] std::string schedds_path() const { return root_ + "/access-points.json"; }
  [[nodiscard]] std::string record_path(std::string_view uid) const { return pod_directory(uid) + "/record"; }
  [[nodiscard]] std::string plan_path(std::string_view uid) const {
    return cat(pod_directory(uid), "/", plan::plan_file);
  }
  std::shared_ptr<change> queue(std::function<result<>()> work, strings to_flush = {});
  static task<result<>> wait_for(std::shared_ptr<change> queued, instant deadline = instant::max());
  task<result<>> wait_for_add(std::shared_ptr<change> queued, instant deadline);
  task<> apply_changes();

  std::string root_;
  std::string instance_;
  io::file lock_;
  reserve reserve_{root_};  // for the helper thread alone
  std::string error_message_;
  strings damaged_;
  std::vector<std::shared_ptr<change>> pending_;
  bool applying_ = false;
  std::size_t adds_under_way_ = 0;
  io::task_group tasks_;
};

}  // namespace interlink::store
