#pragma once

#include <set>
#include <unordered_map>

#include "common/link/multiplexer.hpp"
#include "daemon/htcondor/schedd/connection.hpp"
#include "daemon/htcondor/schedd/pod_registry.hpp"
#include "daemon/jobs/journals/log_budget.hpp"
#include "daemon/jobs/store/data_directory.hpp"

/// How a journal gets here, and a command gets there. The rest of the code does not ask which way that is.
namespace interlink::journals {

/// Turns the pods' journals into events. On an access point HTCondor streams them into the data directory. A spooled
/// job's comes over its link, or else is copied on demand, and comes whole at its end. No file is touched on the loop.
class receiver {
 public:
  using schedd_finder = std::function<schedd::connection*(const jobs::record&)>;

  receiver(const config::settings& config, store::data_directory& disk, schedd::pod_registry& pods,
           io::task_group& tasks, schedd_finder schedd_of);
  void start();

  /// These carry out job_fsm's actions of the same names.
  void watch(const std::string& uid);
  void read(const std::string& uid) { queue_read(uid, true); }
  void fetch(const std::string& uid);
  void forget(const std::string& uid);
  /// Waits for the reads that have been queued so far.
  task<> await_reads();

  /// For a reader of the log: has the journal brought up to date, unless that was done within `age`.
  void request_refresh(const std::string& uid, duration age);
  /// The same, and waits for it.
  task<result<>> refresh(std::string uid);
  /// Whether the file here has all that the runner had written by that record.
  [[nodiscard]] bool has_reached(const jobs::job_fsm& pod, journal::position at) const;
  /// Asks the runner to kill a container's run.
  task<result<>> request_kill(std::string uid, std::uint32_t container, journal::kill_request request);
  /// Has a spooled job's journal come over its link, for as long as that is up. For a streamed job whose journal
  /// may have broken off, the link brings the states alone.
  task<> follow_link(std::string uid, std::shared_ptr<link::multiplexer> up);

 private:
  /// The state of the local copy of a spooled job's journal.
  struct spool_copy {
    int feeds = 0;  // links that bring it; an old one may overlap with the next
    bool tailing = false;
    bool fetching = false;
    instant tailed;  // when the last tail that has ended began
    result<> outcome;
    journal::position reached;  // its last record
  };

  /// Each schedd has its own, so that a frozen one holds up no other.
  struct spool_calls {
    io::semaphore tails{4};
    std::set<std::string> to_fetch;
    int fetching = 0;
  };

  // In receiver.cpp.
  void queue_read(const std::string& uid, bool answer);
  task<> run_reads();
  task<> read_now(std::string uid);
  void apply_update(const std::string& uid, journal_update found, bool answer);

  // In feed.cpp.
  task<> read_feed(std::string uid, link::stream_ptr feed);
  task<result<journal::position>> append(std::string uid, std::string lines);
  /// `lines` come from a streamed job's link.
  void queue_linked_states(const std::string& uid, std::string_view lines);
  task<> pass_on_linked_states(std::string uid);
  [[nodiscard]] bool is_fed(const std::string& uid) const;

  // In spool.cpp.
  [[nodiscard]] bool can_tail(std::string_view uid) const;
  task<> run_tail(std::string uid);
  void end_tail(const std::string& uid, instant began, const result<>& outcome);
  task<result<>> copy_tail(std::string uid);
  spool_calls& calls_for(std::string_view uid) { return calls_[schedd_of_(pods_->find(uid)->pod())]; }
  task<> run_fetches(spool_calls* calls);
  task<> fetch_together(strings uids);
  /// job_fsm asks again after the next query.
  void give_up_fetch(const std::string& uid, std::string error_message);
  task<> finish_fetch(std::string uid, result<> outcome);
  /// Appends what is new in the file, and removes it. False, with nothing done, if that would leave a gap and `whole`
  /// is not set.
  task<result<bool>> merge(std::string uid, std::string path, bool whole);

  const config::settings* config_;
  store::data_directory* disk_;
  schedd::pod_registry* pods_;
  io::task_group* tasks_;
  schedd_finder schedd_of_;
  log_budget budget_;

  std::unordered_map<std::string, journal_cursor> cursors_;
  std::map<std::string, bool> to_read_;  // and whether its job_fsm waits for an answer
  bool is_reading_ = false;
  io::event batch_read_;
  std::map<std::string, spool_copy> copies_;
  std::map<std::string, journal::snapshot> linked_states_;  // the latest of each pod, until its job_fsm has it
  io::event tail_ended_;
  std::map<const schedd::connection*, spool_calls> calls_;
};

}  // namespace interlink::journals
