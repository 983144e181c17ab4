#pragma once

#include <deque>
#include <set>

#include "common/io/task_group.hpp"
#include "daemon/htcondor/schedd/claims.hpp"
#include "daemon/htcondor/schedd/connection.hpp"
#include "daemon/htcondor/schedd/early_queries.hpp"
#include "daemon/htcondor/schedd/pod_registry.hpp"
#include "daemon/htcondor/schedd/submit_schedule.hpp"

namespace interlink::schedd {

/// How the last query of the queue went.
struct contact {
  bool reachable = true;
  timestamp checked = 0;  // 0 before the first
  timestamp since = 0;    // when `reachable` last changed
  std::string error_message;
};

/// How good a place the access point is for a new pod, from worst to best.
enum class health : std::uint8_t {
  unhealthy,  // it does not answer, keeps a call waiting, or has just failed to take a job
  unchecked,
  healthy,
};

/// Carries out what the pods' state machines ask of one access point. It gathers their actions into few calls, turns
/// the answers into events, and decides nothing. Queries and searches of the history each go one at a time, and neither
/// they nor the submits wait for one another. Its tasks run in the group that it is given, and must end before it does.
class driver {
 public:
  /// `poll_period` is asked before each wait, since the settings may change.
  driver(std::string name, std::unique_ptr<connection> schedd, pod_registry& pods, io::task_group& tasks,
         std::function<duration()> poll_period);

  void start();
  /// No further submit or query begins.
  void stop() { stopping_ = true; }

  void submit(std::string uid);
  void look_up(std::string uid);
  /// These four are carried out, in this order, after the next query or the one that is under way.
  void shorten_grace(std::string job, int seconds) { to_shorten_[seconds].insert(std::move(job)); }
  void edit(std::string job, jobs::job_edit change) { to_edit_[change].insert(std::move(job)); }
  void remove(std::string job, jobs::removal how) { to_remove_[how].insert(std::move(job)); }
  void release(std::string job) { to_release_.insert(std::move(job)); }
  /// Drops those of the four that have not begun. Each query has the state machines ask again.
  void cancel_changes();
  void query_by(instant due);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] connection& schedd() const { return *schedd_; }
  [[nodiscard]] const contact& last_contact() const { return contact_; }
  /// Whether any query has shown the whole queue.
  [[nodiscard]] bool has_listed_jobs() const { return has_listed_jobs_; }
  [[nodiscard]] health current_health() const;
  [[nodiscard]] bool is_submitting() const { return !schedule_.under_way().empty(); }
  /// Whether the last query showed that job as one of ours.
  [[nodiscard]] bool has_job(std::string_view global_id) const;
  [[nodiscard]] const claim_tracker& claims() const { return claims_; }

 private:
  struct queued_pod {
    std::string uid;
    bool spooled = false;
    shared_text shape;  // only pods with the same `shape_of` can share a submit
    std::int32_t priority = 0;
  };

  struct batch {
    std::vector<submission> pods;
    bool spooled = false;
  };

  // In submits.cpp.
  [[nodiscard]] bool may_submit() const;
  [[nodiscard]] instant next_submit(instant now) const;
  task<> run_submits();
  batch pop_submit_batch();
  task<> submit_together(std::vector<submission> pods, submit_schedule::call began);
  void end_submit(const submit_schedule::call& ended, jobs::submit_outcome outcome);
  void query_after_submit(bool spooled);

  // In driver.cpp.
  task<> run_queries();
  task<> query();
  void record_contact(const result<>& outcome);
  task<> carry_out_changes();
  void report_failed_change(std::string_view change, const strings& jobs, const error& cause);
  task<> run_lookups();
  task<> look_up_together(strings uids);

  std::string name_;
  std::unique_ptr<connection> schedd_;
  pod_registry* pods_;
  io::task_group* tasks_;
  std::function<duration()> poll_period_;
  bool stopping_ = false;
  bool has_listed_jobs_ = false;
  contact contact_;

  std::optional<instant> query_began_;
  duration last_query_took_{};  // these two are of calls that succeeded
  duration last_submit_took_{};
  instant avoided_until_;  // unhealthy until then, after a submit that failed for no fault of its pods

  std::deque<queued_pod> to_submit_;  // the highest priority first
  submit_schedule schedule_;
  io::auto_reset_event backlog_changed_;  // or anything else that `next_submit` depends on
  std::set<std::string> to_look_up_;
  bool looking_up_ = false;
  std::map<jobs::removal, std::set<std::string>> to_remove_;
  std::map<int, std::set<std::string>> to_shorten_;
  std::map<jobs::job_edit, std::set<std::string>> to_edit_;
  std::set<std::string> to_release_;
  std::set<std::string> failed_now_;     // "CHANGE JOB", for each change that has failed since the last query
  std::set<std::string> failed_before_;  // the same for the query before that
  instant next_query_ = instant::max();
  io::event query_moved_;
  early_queries early_;
  std::optional<instant> release_due_;  // of a spooled batch, until a query has begun after that
  claim_tracker claims_;
  std::vector<std::uint64_t> global_ids_;  // hashes, sorted
};

/// One sequence for all drivers, since a pod may move between them.
jobs::tick next_tick();

}  // namespace interlink::schedd
