#pragma once

#include <deque>
#include <random>

#include "daemon/frontends/kubelet/pods/pod_cache.hpp"
#include "daemon/k8s_client/client.hpp"

/// One pod with restartPolicy Never, under the real `pod_cache` and `bound_pod_fsm`. The API server, the pod service
/// and the controller's queues are simulated, and a seed chooses the order of their steps and the faults.
namespace node_simulation {

using namespace interlink;
using namespace interlink::kubelet;

struct violation : std::logic_error {
  using logic_error::logic_error;
};

/// Each is planted in what the state machine is given, or in how its actions are carried out.
enum class defect : std::uint8_t {
  none,
  failed_mark_counts_as_written,
  list_deletes_no_records,
  deleted_record_counts_as_gone,
  predecessor_is_ignored,
  exit_code_is_lost,
  start_failure_is_written_blindly,
  final_status_is_written_blindly,
  retry_is_dropped,
  unchanged_status_is_written,
  postponed_sync_is_dropped,
  outdated_manifest_is_kept,
  lease_marks_are_not_read,
  failed_lease_mark_counts_as_written,
  any_version_is_of_this_term,
};

struct simulated_job {
  enum class stage : std::uint8_t { queued, running, exited };
  stage at = stage::queued;
  bool is_deleted = false;
  int exit_code = 0;
};

class simulated_node {
 public:
  simulated_node(std::uint64_t seed, defect planted) : random_(seed), planted_(planted) {
    // Half of the pods come when their daemon has marked another already, as most of a burst's do.
    if (one_in(2)) {
      take_over_marks();
      mark_another_pod();
    }
    store({.uid = uid_,
           .name = "pod",
           .namespace_name = "team",
           .node = "node",
           .containers = {{.name = "main"}},
           .restart = k8s::restart_policy::never});
  }

  /// Throws `violation`.
  void run() {
    // Under faults few pods get as far as a job, so some have one before the faults begin.
    if (one_in(3)) start_without_faults();
    has_faults_ = true;
    for (auto left = random_() % 400; left > 0; --left) {
      if (one_in(disturbance_odds_)) disturb();
      advance(random_() % part_count);
    }
    has_faults_ = false;
    for (int round = 0; round < 40; ++round) {
      for (std::size_t part = 0; part < part_count; ++part) advance(part);
    }
    check_the_end();
  }

 private:
  static constexpr std::size_t part_count = 6;

  /// A call's outcome, on its way back to the daemon.
  struct response {
    pod_event::any outcome;
    std::optional<bound_pod> object;
  };
  struct worker {
    bool is_queued = false;
    std::optional<pod_call> call;
    bound_pod base;          // the cached object when the call was made
    std::uint64_t term = 0;  // of the marks, at that time
    std::optional<response> pending;
    bool has_asked_the_server = false;  // since the start began
    std::uint64_t first_version = 0;    // of the manifest that it began with
  };
  /// All that a restart loses.
  struct daemon_memory {
    pod_cache cache;
    lease_marks marks;
    bool has_read_marks = false;
    worker syncs;
    worker starts;
    bool has_retry = false;
    bool has_postponed_sync = false;
    bool has_listed = false;
    bool is_watching = false;
    bool has_orphan = false;                     // a record whose removal waits for the Lease
    std::optional<std::vector<bound_pod>> list;  // on its way, and so perhaps outdated
    std::deque<std::optional<bound_pod>> watch;  // nothing stands for DELETED
  };

  bool one_in(unsigned count) { return random_() % count == 0; }
  static void expect(bool holds, const char* rule) {
    if (!holds) throw violation(rule);
  }

  void advance(std::size_t part) {
    now_ += one_second / 3;
    if (part == 0) follow_the_api_server();
    if (part == 1) work(daemon_.syncs);
    if (part == 2) work(daemon_.starts);
    if (part == 3) run_timers();
    if (part == 4) advance_record();
    if (part == 5) advance_predecessor();
    const bool knows_of_deletion = daemon_.has_listed && !daemon_.cache.contains(uid_) && !daemon_.has_orphan;
    expect(!knows_of_deletion || !record_ || record_->is_deleted, "no job outlives its deleted pod");
    const bool follows_a_job = record_ && !record_->is_deleted && object_ && !object_->is_terminal;
    if (follows_a_job && is_at_rest()) expect(object_->has_job, "a pod shows its job, or has a sync to come");
  }

  [[nodiscard]] bool is_at_rest() const {
    const auto is_idle = [](const worker& each) { return !each.is_queued && !each.call && !each.pending; };
    const bool has_timer = daemon_.has_retry || daemon_.has_postponed_sync;
    const bool is_up_to_date = daemon_.is_watching && daemon_.watch.empty();
    return is_up_to_date && !has_timer && is_idle(daemon_.syncs) && is_idle(daemon_.starts);
  }

  void start_without_faults() {
    for (std::size_t step = 0; step < 40 * part_count && !record_; ++step) advance(step % part_count);
    expect(record_.has_value(), "a pod starts if there are no faults");
  }

  void disturb() {
    const auto choice = random_() % 16;
    if (choice < 4) {
      // The watch ends with a 410, and its events are lost. So does one that would go on from a list on its way.
      daemon_.is_watching = false;
      daemon_.list.reset();
      daemon_.watch.clear();
    } else if (choice < 7) {
      daemon_ = daemon_memory();
    } else if (choice < 9) {
      holds_lease_ = daemon_.has_read_marks = false;
    } else if (choice == 9 && !predecessor_lingers_) {
      lose_data_directory();
    } else if (choice == 10 && object_ && may_be_deleted_) {
      is_deleted_ = true;
      erase_object();
    } else if (object_) {
      // Another writer's change, which may be a delete with a grace period.
      auto changed = *object_;
      if (choice < 13 && may_be_deleted_) changed.deletion_grace = changed.deletion_grace ? 5 : 30;
      is_deleted_ = changed.deletion_grace.has_value();
      store(std::move(changed));
    }
  }

  void lose_data_directory() {
    daemon_ = daemon_memory();
    predecessor_job_ = std::exchange(record_, std::nullopt);
    predecessor_lingers_ = has_lost_data_ = true;
    was_dropped_ = false;
    instance_ += "+";
    if (one_in(2)) return;
    // The next daemon is a standby, whose watch is far behind.
    daemon_.watch.assign(history_.begin(), history_.end());
    daemon_.has_listed = daemon_.is_watching = true;
  }

  [[nodiscard]] bool is_the_node() const { return holds_lease_ && daemon_.has_read_marks; }

  // The marks in the Lease.

  void take_over_marks() {
    auto& marks = daemon_.marks;
    marks.close();
    const auto annotation = planted_ == defect::lease_marks_are_not_read ? "" : marks_annotation_;
    expect(marks.adopt(annotation, instant(duration(now_))).has_value(), "marks can be read back");
    marks.open();
    daemon_.has_read_marks = true;
    if (planted_ == defect::any_version_is_of_this_term) marks.record_write(marks.term(), 0);
  }

  [[nodiscard]] bool is_marked_in_the_cluster() const {
    lease_marks stored;
    return object_->taken_by == instance_ ||
           (stored.adopt(marks_annotation_, {}) && stored.instance_of(uid_) == instance_);
  }

  void mark_another_pod() { daemon_.marks.record_write(daemon_.marks.term(), ++version_); }

  void prune_marks() {
    if (!daemon_.has_listed) return;
    const auto* const pod = daemon_.cache.object(uid_);
    const bool is_needed = pod != nullptr && may_need_lease_mark(*pod);
    daemon_.marks.retain(is_needed ? strings{uid_} : strings{}, instant(duration(now_)));
    marks_annotation_ = daemon_.marks.annotation();
  }

  result<> write_marks(std::uint64_t term) {
    if (term != daemon_.marks.term()) return fail("another term has begun");
    const auto written = call_api([this] {
      marks_annotation_ = daemon_.marks.annotation();
      return result<>();
    });
    return planted_ == defect::failed_lease_mark_counts_as_written ? result<>() : written;
  }

  // The API server.

  void store(bound_pod object) {
    object.version = ++version_;
    if (daemon_.is_watching || daemon_.list) daemon_.watch.emplace_back(object);
    history_.emplace_back(object);
    object_ = std::move(object);
  }

  void erase_object() {
    object_.reset();
    history_.emplace_back();
    if (daemon_.is_watching || daemon_.list) daemon_.watch.emplace_back();
  }

  static error http_error(unsigned code) { return k8s_client::failure_of(code, R"({"kind":"Status"})"); }

  /// Runs `effect` on the object, unless a fault comes first. A fault may also come after it.
  result<> call_api(const std::function<result<>()>& effect) {
    static const std::array faults{http_error(409), http_error(410), http_error(429),
                                   http_error(500), http_error(503), error{"no response", fault::unavailable}};
    const bool fails = has_faults_ && one_in(3);
    result<> outcome;
    if (!fails || one_in(2)) outcome = object_ ? effect() : fail("not found", fault::not_found);
    if (fails) outcome = std::unexpected(faults.at(random_() % faults.size()));
    api_is_failing_ = !outcome && outcome.error().message == "no response";
    return outcome;
  }

  result<> patch_status(const pod_call& call, const bound_pod& base) {
    const bool is_blind =
        (planted_ == defect::start_failure_is_written_blindly && call.purpose == write_purpose::start_failure) ||
        (planted_ == defect::final_status_is_written_blindly && call.purpose == write_purpose::final_status);
    if (needs_unchanged_object(call.purpose) && !is_blind && base.version != object_->version)
      return fail("the object has been modified", fault::conflict);

    auto status = call.status;
    const auto& stored = object_->published;
    expect(!object_->is_terminal || status.phase == stored.phase, "a terminal status never changes");
    expect(status.phase != pods::pod_phase::succeeded || exit_code_ == 0, "no failure reads as success");
    expect(base.version != object_->version || status != stored, "nothing is written for an unchanged pod");
    // A merge patch leaves what neither side of it has.
    if (status.instance.empty() && base.published.instance.empty()) status.instance = stored.instance;
    if (status.job.empty() && base.published.job.empty()) status.job = stored.job;
    auto changed = *object_;
    set_published(changed, std::move(status));
    store(std::move(changed));
    return {};
  }

  result<> release_object() {
    const auto is_live = [](const auto& job) { return job && job->at != simulated_job::stage::exited; };
    expect(is_deleted_, "only a deleted pod is released");
    expect(!is_live(record_) && !is_live(predecessor_job_), "no object is released before its containers stop");
    expect(object_->is_terminal, "an object has its final status before it is released");
    erase_object();
    return {};
  }

  // The pod service and HTCondor.

  void advance_job(simulated_job& job) {
    if (job.at == simulated_job::stage::queued) {
      job.at = simulated_job::stage::running;
      expect(++runs_ == 1, "a pod never runs twice");
    } else if (job.at == simulated_job::stage::running) {
      job.at = simulated_job::stage::exited;
      job.exit_code = one_in(2) ? 0 : 1;
      exit_code_ = job.exit_code;
    }
  }

  void advance_record() {
    if (!record_ || (has_faults_ && !one_in(job_delay_))) return;
    const bool is_over = record_->at == simulated_job::stage::exited;
    if (is_over && !record_->is_deleted) return;
    if (record_->is_deleted && record_->at != simulated_job::stage::running) {
      auto last = record_status();
      record_.reset();
      dispatch(pod_event::record_forgotten{std::move(last)});
      return;
    }
    advance_job(*record_);
    daemon_.syncs.is_queued = true;
  }

  void advance_predecessor() {
    if (predecessor_job_ && one_in(job_delay_)) advance_job(*predecessor_job_);
    if (has_faults_ && !one_in(2 * job_delay_)) return;
    predecessor_job_.reset();
    predecessor_lingers_ = false;
  }

  [[nodiscard]] pods::pod_status record_status() const {
    pods::pod_status status{.uid = uid_, .job = "1.0", .deleted = record_->is_deleted};
    auto& container = status.containers.emplace_back(pods::container_status{.spec = {.name = "main"}});
    if (record_->at == simulated_job::stage::running) {
      status.phase = pods::pod_phase::running;
      container.phase = journal::phase::running;
    } else if (record_->at == simulated_job::stage::exited) {
      status.phase = record_->exit_code == 0 ? pods::pod_phase::succeeded : pods::pod_phase::failed;
      status.is_over = true;
      container.phase = journal::phase::terminated;
      container.end = {.code = planted_ == defect::exit_code_is_lost ? 0 : record_->exit_code};
    }
    return status;
  }

  void delete_record() {
    was_dropped_ = true;
    if (record_) record_->is_deleted = true;
  }

  // The controller.

  pod_context context() {
    const bool is_deleted = record_ && record_->is_deleted;
    const bool is_hidden = is_deleted && planted_ == defect::deleted_record_counts_as_gone;
    return {.known = {.instance = instance_,
                      .has_record = record_ && !is_hidden,
                      .has_result = record_ && record_->at == simulated_job::stage::exited,
                      .was_dropped = was_dropped_,
                      .predecessor_lingers = predecessor_lingers_ && planted_ != defect::predecessor_is_ignored,
                      .lease_mark = daemon_.marks.instance_of(uid_)},
            .record_is_deleted = is_deleted,
            .holds_lease = is_the_node(),
            .api_is_failing = api_is_failing_,
            .is_in_a_burst = is_in_a_burst_,
            .marks = &daemon_.marks,
            .now = now_,
            .replacements = &replacements_};
  }

  std::optional<pod_call> apply(pod_actions actions) {
    if (actions.queue_sync) daemon_.syncs.is_queued = true;
    if (actions.postpone_sync) {
      expect(record_ && record_->at == simulated_job::stage::queued, "only the status of a queued pod is postponed");
      daemon_.has_postponed_sync = planted_ != defect::postponed_sync_is_dropped;
    }
    if (actions.queue_start) daemon_.starts.is_queued = true;
    if (actions.retry && planted_ != defect::retry_is_dropped) daemon_.has_retry = true;
    return std::move(actions.call);
  }

  std::optional<pod_call> dispatch(pod_event::any happened) {
    auto* const pod = daemon_.cache.find(uid_);
    if (pod == nullptr) return std::nullopt;
    return apply(pod->step(std::move(happened), context()));
  }

  void update_cache(bound_pod object, bool is_listed) {
    if (planted_ == defect::unchanged_status_is_written) object.published.message = "misread";
    // The version stands for the whole manifest. One that is too large is not kept.
    auto manifest = cat(planted_ == defect::outdated_manifest_is_kept ? 1 : object.version);
    pod_cache::manifest_source source = [&manifest] { return manifest; };
    if (!keeps_manifests_) source = nullptr;
    if (auto actions = daemon_.cache.update(std::move(object), is_listed, context(), source))
      apply(std::move(*actions));
  }

  void erase_from_cache() {
    daemon_.cache.erase(uid_);
    daemon_.has_retry = false;
    daemon_.has_orphan = record_.has_value();
  }

  void follow_the_api_server() {
    if (daemon_.is_watching) {
      if (daemon_.watch.empty() || (has_faults_ && !one_in(watch_delay_))) return;
      auto object = std::move(daemon_.watch.front());
      daemon_.watch.pop_front();
      if (!object) return erase_from_cache();
      return update_cache(std::move(*object), false);
    }
    if (has_faults_ && one_in(3)) {
      daemon_.list.reset();
    } else if (daemon_.list) {
      end_list();
    } else {
      daemon_.watch.clear();
      daemon_.list.emplace();
      if (object_) daemon_.list->push_back(*object_);
    }
  }

  void end_list() {
    daemon_.cache.begin_list("node");
    for (auto& each : *daemon_.list) update_cache(std::move(each), true);
    strings recorded;
    if (record_ && planted_ != defect::list_deletes_no_records) recorded.push_back(uid_);
    if (!daemon_.cache.missing_from_list("node", recorded).empty()) erase_from_cache();
    daemon_.list.reset();
    daemon_.has_listed = daemon_.is_watching = true;
  }

  void run_timers() {
    if (!has_faults_ || one_in(2)) holds_lease_ = true;
    if (holds_lease_ && !daemon_.has_read_marks) take_over_marks();
    if (is_the_node() && one_in(2)) mark_another_pod();
    if (is_the_node() && one_in(4)) prune_marks();
    if (is_the_node() && std::exchange(daemon_.has_orphan, false)) delete_record();
    if (std::exchange(daemon_.has_retry, false)) dispatch(pod_event::retry_due{});
    const bool burst_ends = !has_faults_ || one_in(4);
    if (burst_ends && std::exchange(daemon_.has_postponed_sync, false)) daemon_.syncs.is_queued = true;
    const auto* const pod = daemon_.cache.find(uid_);
    if (pod != nullptr && pod->needs_polling()) daemon_.syncs.is_queued = true;
  }

  pod_event::any sync_event() {
    if (!record_) return pod_event::sync{};
    return pod_event::sync{.status = record_status(), .yields_to_a_burst = has_faults_ && one_in(2)};
  }

  /// A call is made, takes effect and returns in three steps, with anything else in between.
  void work(worker& self) {
    if (self.pending) {
      auto returned = *std::exchange(self.pending, std::nullopt);
      if (returned.object && daemon_.cache.contains(uid_)) update_cache(std::move(*returned.object), false);
      return begin_call(self, dispatch(std::move(returned.outcome)));
    }
    if (self.call) {
      self.pending = perform(*std::exchange(self.call, std::nullopt), self);
      return;
    }
    const bool is_a_sync = &self == &daemon_.syncs;
    if (is_a_sync && !is_the_node()) return;
    if (!std::exchange(self.is_queued, false)) return;
    begin_call(self, is_a_sync ? dispatch(sync_event()) : dispatch(pod_event::start{}));
  }

  /// The pod service acts at once, in the same turn of the loop.
  void begin_call(worker& self, std::optional<pod_call> call) {
    if (!call || call->type == pod_call::kind::pause) return;
    if (call->type == pod_call::kind::delete_record) return delete_record();
    if (call->type == pod_call::kind::create_record) {
      expect(is_the_node(), "only the holder of the Lease starts pods");
      // The watch may have brought the mark of a write whose response was lost.
      const bool has_got_its_mark = daemon_.cache.object(uid_)->version > self.first_version;
      expect(self.has_asked_the_server || has_got_its_mark, "no job is made from the cache alone");
      expect(!object_ || is_marked_in_the_cluster(), "no job is made before its mark is stored");
      const auto outcome = any_start_failure();
      if (outcome && !record_ && !was_dropped_) record_ = simulated_job{};
      self.pending = response{pod_event::record_created{outcome}};
      return;
    }
    self.base = *daemon_.cache.object(uid_);
    self.term = daemon_.marks.term();
    if (call->type == pod_call::kind::mark_in_lease) daemon_.marks.add(uid_, instance_);
    if (call->type == pod_call::kind::read_object && reads_from_the_cache(self)) return;
    if (call->type != pod_call::kind::admit) self.has_asked_the_server = true;
    self.call = std::move(call);
  }

  bool reads_from_the_cache(worker& self) {
    const auto manifest = daemon_.cache.take_manifest(uid_);
    if (!manifest) return false;
    expect(*manifest == cat(self.base.version), "a kept manifest is that of the cached version");
    self.has_asked_the_server = false;
    self.first_version = self.base.version;
    self.pending = response{pod_event::object_read{uid_}};
    return true;
  }

  result<> any_start_failure() {
    if (!has_faults_ || !one_in(start_failure_odds_)) return {};
    if (one_in(2)) return fail("not now", one_in(2) ? fault::not_found : fault::unavailable);
    was_refused_ = true;
    return fail("not allowed", fault::forbidden);
  }

  response perform(const pod_call& call, const worker& caller) {
    if (call.type == pod_call::kind::mark_in_lease) return {pod_event::lease_marked{write_marks(caller.term)}};
    if (call.type == pod_call::kind::admit)
      return {pod_event::admitted{any_start_failure().transform([] { return strings(); })}};
    if (call.type == pod_call::kind::delete_object)
      return {pod_event::object_deleted{call_api([this] { return release_object(); })}};
    if (call.type == pod_call::kind::read_object) {
      const auto read = call_api([] { return result<>(); });
      return {pod_event::object_read{read.transform([this] { return uid_; })}, read ? object_ : std::nullopt};
    }
    const auto written = call_api([&] { return patch_status(call, caller.base); });
    auto stored = written.transform([this] { return object_->published; });
    if (planted_ == defect::failed_mark_counts_as_written && call.purpose == write_purpose::mark) stored = call.status;
    return {pod_event::status_written{call.purpose, call.status, std::move(stored)}, written ? object_ : std::nullopt};
  }

  void check_the_end() {
    if (is_deleted_) {
      expect(!record_, "no job outlives its deleted pod");
      return expect(!object_, "a deleted pod is released once the faults stop");
    }
    expect(!dispatch(sync_event()), "nothing is written for an unchanged pod");
    expect(object_->is_terminal, "a pod ends once the faults stop");
    if (has_lost_data_ || was_refused_) return;
    const bool has_succeeded = object_->published.phase == pods::pod_phase::succeeded;
    expect(runs_ == 1 && has_succeeded == (exit_code_ == 0), "a pod runs, and gets its container's result");
  }

  std::mt19937_64 random_;
  defect planted_;
  // Each seed has its own mix, since some races need one part to lag far behind the others.
  unsigned watch_delay_ = one_in(2) ? 2 : 24;        // the mean, in turns of the watch
  unsigned job_delay_ = one_in(2) ? 3 : 24;          // the same for each change of a job
  unsigned disturbance_odds_ = one_in(2) ? 12 : 36;  // one step in so many has one
  unsigned start_failure_odds_ = one_in(2) ? 4 : 1;  // one admission or create in so many fails
  bool may_be_deleted_ = one_in(2);
  bool keeps_manifests_ = !one_in(4);
  bool is_in_a_burst_ = one_in(2);
  std::string uid_ = "u";
  timestamp now_ = 1'800'000'000 * one_second;
  bool has_faults_ = false;

  std::optional<bound_pod> object_;                // on the API server
  std::vector<std::optional<bound_pod>> history_;  // as a watch would bring it
  std::string marks_annotation_;
  std::uint64_t version_ = 0;
  bool api_is_failing_ = false;
  bool holds_lease_ = true;

  std::string instance_ = "first";
  std::optional<simulated_job> record_;
  bool was_dropped_ = false;
  std::optional<simulated_job> predecessor_job_;
  bool predecessor_lingers_ = false;
  replacement_backoff replacements_;
  daemon_memory daemon_;

  // What has really happened.
  int runs_ = 0;
  std::optional<int> exit_code_;
  bool is_deleted_ = false;
  bool was_refused_ = false;
  bool has_lost_data_ = false;
};

}  // namespace node_simulation
