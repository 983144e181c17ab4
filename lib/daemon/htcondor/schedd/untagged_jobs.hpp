#pragma once

#include <set>

#include "daemon/htcondor/schedd/connection.hpp"

namespace interlink::schedd {

/// Stands in for our attributes on the jobs that lack them. It does no IO, and the jobs themselves are not edited.
class untagged_jobs {
 public:
  void add(untagged_job job);

  /// The clusters that a query of the queue has to name.
  [[nodiscard]] strings queued_clusters() const;
  /// Those that a search of the history for these pods has to name.
  [[nodiscard]] strings clusters_of(const strings& uids) const;
  /// The pod whose job it is; empty if none.
  [[nodiscard]] std::string owner_of(const jobs::job_ad& job) const;
  /// After a query of the whole queue. A job that it did not list has left for good, so no later query names it.
  void retain_queued(const std::set<std::string>& listed_jobs);

 private:
  std::map<std::string, untagged_job> by_id_;
  std::set<std::string> queued_;  // the ids of those that may still be in the queue
};

/// A ClassAd constraint for the jobs that meet `constraint`, and the untagged ones in `clusters`.
std::string or_untagged_in(const strings& clusters, std::string constraint);

/// CLUSTER of CLUSTER.PROC.
std::string cluster_of(std::string_view job);

}  // namespace interlink::schedd
