#pragma once

#include <vector>

#include "daemon/htcondor/schedd/connection.hpp"

namespace interlink::schedd {

/// What the queries of one queue tell about the schedd's claims. It counts the hits and misses in the metrics.
class claim_tracker {
 public:
  claim_tracker();

  void record(const listed_job& job);
  /// The first complete query counts nothing, since an earlier process may have counted its jobs.
  void end_query(bool is_complete);

  /// Whether our jobs can use a claim that this schedd keeps for this user.
  [[nodiscard]] bool is_our_submitter(std::string_view schedd, std::string_view user) const;
  /// False until a query has shown a job of ours.
  [[nodiscard]] bool knows_submitter() const { return !user_.empty(); }

 private:
  bool has_baseline_ = false;
  std::vector<std::uint64_t> counted_;  // hashes of global ids, sorted
  std::vector<std::uint64_t> listed_;   // those of the query that is under way
  std::string schedd_;
  std::string user_;
};

}  // namespace interlink::schedd
