#pragma once

#include "pods/journals.hpp"
#include "pods/outcome.hpp"
#include "pods/submitter.hpp"

namespace interlink::pods {

/// Follows all jobs with one queue query at a time, and removes those that are no longer wanted. A job counts as
/// missing only if a query that began after it was submitted has succeeded without showing it.
class watcher {
 public:
  watcher(context& shared, submitter& submits, journals& reader)
      : shared_(&shared), submits_(&submits), journals_(&reader) {}

  task<> run();
  [[nodiscard]] bool includes(std::string_view global_job_id) const;

 private:
  /// What one query has found.
  struct round {
    std::map<std::string, std::string> adopted;  // pod by job
    std::map<condor::removal, strings> to_remove;
    strings to_release;
    std::vector<std::uint64_t> global_ids;
    std::map<std::string, instant> unreleased;  // jobs on the spooling hold after their submit, and since when
  };

  task<> query();
  entry* owner_of(const job_ad& job, const round& found);
  void take_ad(const job_ad& job, round& found);
  /// Takes its job from a pod if the schedd has forgotten to release it, so that the pod is submitted again.
  void disown_if_stuck(entry& self, const job_ad& job, round& found);
  void apply(entry& self, const job_ad& job);
  void note_contact(const result<>& outcome);
  /// Deals with the pods that have no job in the queue, and returns those that only the history can explain.
  strings settle_absent();
  void settle(const std::string& uid);
  task<> consult_history(strings uids, const round* found);
  task<> remove(strings jobs, condor::removal how);
  [[nodiscard]] std::string constraint(const std::string& ours, const strings& clusters) const;

  context* shared_;
  submitter* submits_;
  journals* journals_;
  std::vector<std::uint64_t> global_ids_;  // hashes, sorted
  std::map<std::string, instant> unreleased_;
};

}  // namespace interlink::pods
