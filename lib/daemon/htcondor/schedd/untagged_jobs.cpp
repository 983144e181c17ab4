#include "daemon/htcondor/schedd/untagged_jobs.hpp"

#include <algorithm>

namespace interlink::schedd {
namespace {

/// Between the schedd's clock and that of the data directory's file system.
constexpr timestamp max_clock_skew = 300 * one_second;

}  // namespace

std::string or_untagged_in(const strings& clusters, std::string constraint) {
  if (clusters.empty()) return constraint;
  return cat(constraint, " || (InterlinkInstance is undefined && member(ClusterId, {", join(clusters, ","), "}))");
}

std::string cluster_of(std::string_view job) { return std::string(take_until(job, '.')); }

void untagged_jobs::add(untagged_job job) {
  const auto id = job.id;
  queued_.insert(id);
  // Of two pods with one id, only the later can still have its job.
  const auto known = by_id_.find(id);
  if (known == by_id_.end() || known->second.submitted_by < job.submitted_by) by_id_[id] = std::move(job);
}

strings untagged_jobs::queued_clusters() const {
  strings clusters;
  for (const auto& id : queued_) clusters.push_back(cluster_of(id));
  return clusters;
}

strings untagged_jobs::clusters_of(const strings& uids) const {
  const std::set<std::string_view> wanted(uids.begin(), uids.end());
  strings clusters;
  for (const auto& [id, job] : by_id_) {
    if (wanted.contains(job.uid)) clusters.push_back(cluster_of(id));
  }
  return clusters;
}

std::string untagged_jobs::owner_of(const jobs::job_ad& job) const {
  const auto found = by_id_.find(job.id);
  if (found == by_id_.end()) return {};
  // A younger job is another, in a queue that has started its numbers over.
  const bool is_that_job = job.queued <= found->second.submitted_by + max_clock_skew;
  return is_that_job ? found->second.uid : "";
}

void untagged_jobs::retain_queued(const std::set<std::string>& listed_jobs) {
  std::erase_if(queued_, [&](const std::string& id) { return !listed_jobs.contains(id); });
}

}  // namespace interlink::schedd
