// The service's part for plans whose tokens come after the submit.
#include "daemon/jobs/pods/service.hpp"
#include "daemon/jobs/state/progress.hpp"

namespace interlink::pods {

bool service::would_spool(std::string_view pod_namespace) const {
  const auto& schedds = dispatcher_.schedds();
  const auto place = schedds.best_for(pod_namespace);
  return !place || schedds.route_to(place->entry->name).spooled;
}

bool service::lacks_tokens(std::string_view uid) {
  const auto* const self = pods_.find(uid);
  if (self == nullptr || !self->lacks_tokens()) return false;
  const bool is_being_stored = self->fsm.at() == jobs::stage::storing && !self->pod().progress.rerouted;
  return !is_being_stored && !self->fsm.is_deleted() && !jobs::has_result(self->pod());
}

task<result<plan::pod_plan>> service::read_plan(std::string uid) {
  const auto text = co_await disk_->read_plan(std::move(uid));
  co_return text.and_then(plan::decode);
}

void service::record_whole_plan(std::string_view uid) {
  auto* const self = pods_.find(uid);
  if (self == nullptr) return;
  self->has_got_tokens = true;
  if (self->pod().is_spooled() && self->fsm.wants_a_job()) dispatcher_.submit(*self);
}

}  // namespace interlink::pods
