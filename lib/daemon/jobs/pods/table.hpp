#pragma once

#include <deque>
#include <set>
#include <unordered_map>

#include "common/io/task_group.hpp"
#include "common/probe/gate.hpp"
#include "common/util/callback_list.hpp"
#include "daemon/jobs/pods/pod_metrics.hpp"
#include "daemon/jobs/state/job_fsm.hpp"
#include "daemon/jobs/store/data_directory.hpp"

namespace interlink::pods {

inline constexpr std::size_t max_pods = 100'000;

/// A pod's state machine, and what the daemon keeps about the pod in memory alone.
struct entry {
  jobs::job_fsm fsm;
  instant last_polled = steady_now();  // by interLink, or by the command `run`
  shared_text virtual_node;            // as in its record, or as a question about it has named it
  bool has_been_polled = false;        // by interLink, since the daemon started
  bool has_reported_result = false;    // after which interLink asks no more. So it may be for any result on the disk.
  std::string rendered;                // its item of /status, or empty
  instant rendered_until;
  std::uint32_t touches = 0;    // so that a reader can tell whether it has missed one
  bool has_room = false;        // it counts against its access point's MaxJobs, and so may be submitted
  bool has_got_tokens = false;  // since the daemon started, its plan has been seen without `pending_tokens`
  pod_metrics counted;
  std::map<std::string, probe::attempt_counts> probe_attempts;  // the daemon's own, by container

  [[nodiscard]] const jobs::record& pod() const { return fsm.pod(); }
  [[nodiscard]] bool lacks_tokens() const { return pod().spec.defers_tokens && !has_got_tokens; }
};

/// Every pod that the daemon knows, and the deletions that it remembers. A pointer to an entry is good until the
/// next `co_await`; after one, look the pod up again.
class table {
 public:
  table(store::data_directory& disk, io::task_group& tasks) : disk_(&disk), tasks_(&tasks) {}
  /// Fails if it cannot tell which pods there are, or which of them have been deleted.
  result<> load();

  entry* find(std::string_view uid);
  entry& insert(jobs::job_fsm pod);
  /// Forgets the pod, and erases its files. `why` is for the creates that wait for it.
  void erase(const std::string& uid, const error& why = {});
  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  /// `visit` must not insert or erase.
  void for_each(const std::function<void(entry&)>& visit);

  /// Has the pod's record saved, again and again until that succeeds. `on_flush` is told of each try of a durable save.
  void save(const std::string& uid, bool durably);
  callback_list<const std::string& /*uid*/, std::uint32_t /*revision*/, const result<>&> on_flush;
  /// Waits a moment for all changes so far to be in their files.
  task<> await_saves();

  /// Subscribers of these two must not call the table back. The second comes just before a pod is forgotten.
  callback_list<const std::string& /*uid*/> on_change;
  callback_list<const entry& /*last*/> on_erase;

  /// Wakes those who wait for the pod.
  void touch(std::string_view uid);
  /// Returns at the next touch or at the deadline; with the reason, if the pod was erased.
  task<std::optional<error>> wait_for_change(std::string uid, instant deadline);
  void wake_all();

  [[nodiscard]] bool was_deleted(std::string_view uid) const { return deleted_.contains(uid); }
  void remember_deletion(const std::string& uid, timestamp now);
  /// A deletion is remembered while its pod is here, and beyond that long enough to meet a create that comes late.
  void forget_old_deletions(timestamp now);

 private:
  /// Shared by the callers of `wait_for_change` for one pod.
  struct waiting {
    io::event event;
    std::optional<error> erased;
  };
  using save_list = std::map<std::string, bool>;  // and whether durably

  task<> save_changes();
  task<result<>> save_all(save_list uids);

  store::data_directory* disk_;
  io::task_group* tasks_;
  std::unordered_map<std::string_view, std::unique_ptr<entry>> entries_;  // each key lies in its entry
  std::map<std::string, std::shared_ptr<waiting>, std::less<>> waiting_;
  save_list unsaved_;
  bool saving_ = false;
  std::uint64_t save_rounds_ = 0;  // that `save_changes` has finished
  io::event saved_;
  std::set<std::string, std::less<>> deleted_;
  std::deque<store::data_directory::deletion> deletions_;
};

}  // namespace interlink::pods
