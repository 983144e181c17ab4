#include "daemon/htcondor/capacity/pool_view.hpp"

namespace interlink::capacity {

void pool_view::record_listing(snapshot listed, instant now) {
  if (is_short(listed)) {
    if (last_short_listing_) short_for_ += now - *last_short_listing_;
    last_short_listing_ = now;
    if (short_for_ < refill_time) {
      rejection_reason_ = describe_rejection();
      return;
    }
  }

  accepted_ = std::make_shared<const snapshot>(std::move(listed));
  rejection_reason_.clear();
  short_for_ = {};
  last_short_listing_.reset();
}

bool pool_view::is_short(const snapshot& listed) const {
  // The daemon may have restarted together with the collector, while Kubernetes still has the node's figures.
  if (!accepted_) return listed.listed_slots == 0;
  return listed.listed_slots * 10 < accepted_->listed_slots * 9;
}

std::string pool_view::describe_rejection() const {
  if (!accepted_) return "the collector lists no slots, and may have just started";
  return cat("the collector lists fewer slots than the ", accepted_->listed_slots,
             " that it had, and may have just restarted");
}

}  // namespace interlink::capacity
