#pragma once

#include <deque>
#include <set>
#include <unordered_map>

#include "pods/store.hpp"

namespace interlink::pods {

/// How far a pod has come on the way to its one job.
enum class stage : std::uint8_t {
  storing,
  queued,  // it certainly has no job
  submitting,
  uncertain,  // a submit failed, or the daemon died: only the queue and the history can tell
  submitted,
};

struct entry {
  record pod;
  stage step = stage::storing;
  bool accepted = false;  // a create has been answered with 200
  bool deleted = false;
  bool fetched = false;  // a spooled job's journal is here in full, or cannot be had
  std::uint8_t strikes = 0;
  std::uint16_t batch_limit = UINT16_MAX;
  /// The last queue query that showed the job, or that began too early to be able to.
  std::uint32_t last_query = 0;
  std::uint64_t journal_read = 0;
  journal::position journal_at;  // of the last record in a spooled job's local journal
  std::string complaint;         // why its last submit failed
  std::string answer;            // its item of /status, or empty
  instant answer_until;
};

/// Every pod that the daemon knows, and the deletions that it remembers. A pointer to an entry is good until the
/// next `co_await`; after one, look the pod up again.
class table {
 public:
  explicit table(store& disk) : disk_(&disk) {}
  result<> load();

  entry* find(std::string_view uid);
  entry& insert(record pod);
  /// Forgets the pod, and erases its files. `why` is for the creates that wait for it.
  void erase(const std::string& uid, const error& why = {});
  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  /// `visit` must not insert or erase.
  void for_each(const std::function<void(entry&)>& visit);

  /// After a change to the record: has it saved, and tells whoever waits or watches.
  void changed(entry& self);
  /// After a change that is not to the record, such as more log.
  void touched(std::string_view uid);
  /// Returns at the next change or at the deadline; with the reason, if the pod was erased.
  task<std::optional<error>> wait_for_change(std::string uid, instant deadline);
  void wake_all();
  /// Called after every change, and with the entry gone after `erase`.
  std::function<void(const std::string& uid)> on_change;
  /// Waits until all changes so far are in their files.
  task<> flush();

  [[nodiscard]] bool was_deleted(std::string_view uid) const { return deleted_.contains(uid); }
  void remember_deletion(const std::string& uid, timestamp now);
  /// A deletion is remembered while its pod is here, and beyond that long enough to meet a create that comes late.
  void forget_old_deletions(timestamp now);

 private:
  struct waiting {
    os::event event;
    std::optional<error> erased;
  };

  task<> save_changes();
  task<result<>> save(std::set<std::string> uids);

  store* disk_;
  std::unordered_map<std::string_view, std::unique_ptr<entry>> entries_;  // each key lies in its entry
  std::map<std::string, std::shared_ptr<waiting>, std::less<>> waiting_;
  std::set<std::string> unsaved_;
  bool saving_ = false;
  std::uint64_t save_rounds_ = 0;
  os::event saved_;
  std::set<std::string, std::less<>> deleted_;
  std::deque<store::deletion> deletions_;
};

}  // namespace interlink::pods
