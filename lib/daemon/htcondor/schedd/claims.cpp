#include "daemon/htcondor/schedd/claims.hpp"

#include <algorithm>

#include "common/util/metrics.hpp"

namespace interlink::schedd {
namespace {

constexpr metrics::family claim_hits{"interlink_claim_hits_total",
                                     "Jobs that first started on a claim which the schedd had at their submit."};
constexpr metrics::family claim_misses{"interlink_claim_misses_total",
                                       "Jobs that first started on a claim which was made after their submit."};

}  // namespace

claim_tracker::claim_tracker() {
  metrics::counter(claim_hits);
  metrics::counter(claim_misses);
}

void claim_tracker::record(const listed_job& job) {
  if (!job.user.empty() && job.ad.copy_of.empty()) {
    std::string_view global_id = job.global_id;
    schedd_ = take_until(global_id, '#');
    user_ = job.user;
  }
  if (job.claim == claim_origin::unknown) return;
  const auto id = stable_hash(job.global_id);
  listed_.push_back(id);
  const bool is_new = has_baseline_ && !std::ranges::binary_search(counted_, id);
  if (is_new) ++metrics::counter(job.claim == claim_origin::kept ? claim_hits : claim_misses);
}

void claim_tracker::end_query(bool is_complete) {
  if (is_complete) {
    has_baseline_ = true;
    counted_.clear();
  }
  counted_.insert(counted_.end(), listed_.begin(), listed_.end());
  listed_.clear();
  std::ranges::sort(counted_);
  counted_.erase(std::ranges::unique(counted_).begin(), counted_.end());
}

bool claim_tracker::is_our_submitter(std::string_view schedd, std::string_view user) const {
  return knows_submitter() && schedd == schedd_ && user == user_;
}

}  // namespace interlink::schedd
