// The service's part for pods whose delete never arrived.
#include "common/util/log.hpp"
#include "daemon/jobs/pods/service.hpp"

namespace interlink::pods {
namespace {

/// interLink asks about each of its pods every few seconds.
constexpr duration default_unpolled_threshold = 10min;
constexpr duration sweep_period = 2s;

}  // namespace

result<> service::load_virtual_nodes() {
  const auto names = disk_->load_virtual_nodes();
  if (!names) return std::unexpected(names.error());
  for (const auto& name : *names) calls_.add_node(name);
  return {};
}

void service::record_virtual_node(std::string_view uid, const std::string& node) {
  auto* const self = pods_.find(uid);
  if (self == nullptr || !k8s::is_safe_name(node)) return;
  if (self->virtual_node.empty()) self->virtual_node = node;
  if (calls_.add_node(node)) disk_->add_virtual_node(node);
}

void service::record_interest(std::string_view uid) {
  if (auto* self = pods_.find(uid)) self->last_polled = steady_now();
}

bool service::expects_polls(const entry& self) const {
  return !self.fsm.is_deleted() && !self.has_reported_result && !is_followed_by_the_node(self);
}

std::optional<duration> service::unasked_for(const entry& self) const {
  const std::chrono::seconds chosen(config_->delete_unasked_seconds);
  const duration unpolled_for = steady_now() - self.last_polled;
  const duration threshold =
      chosen > 0s ? std::min<duration>(chosen, default_unpolled_threshold) : default_unpolled_threshold;
  if (unpolled_for < threshold || !expects_polls(self)) return std::nullopt;
  return unpolled_for;
}

std::optional<duration> service::unasked_for(std::string_view uid) {
  const auto* self = pods_.find(uid);
  return self != nullptr ? unasked_for(*self) : std::nullopt;
}

std::string service::evidence_of_lost_delete(const entry& self) const {
  const auto& spec = self.pod().spec;
  if (self.fsm.is_deleted() || !dispatcher_.is_in_charge()) return {};
  if (!spec.node.empty()) {
    // The node sees the deletion of any pod whose record was here before the pod went.
    const auto attached = node_.lock();
    const bool has_gone = spec.recovered && attached && spec.node == attached->node && attached->is_gone(spec.uid);
    return has_gone ? "the cluster has no such pod" : "";
  }

  const std::chrono::seconds limit(config_->delete_unasked_seconds);
  const bool is_ignored = limit > 0s && calls_.time_ignored(self.virtual_node.str(), self.last_polled) >= limit;
  if (!is_ignored || !expects_polls(self)) return {};
  return cat("interLink has been calling for ", limit.count(), " s, and has not asked about it");
}

task<> service::sweep_lost_deletes() {
  for (;; co_await io::sleep_for(sweep_period)) {
    strings suspects;
    pods_.for_each([&](const entry& self) {
      if (!evidence_of_lost_delete(self).empty()) suspects.push_back(self.pod().spec.uid);
    });
    for (const auto& uid : suspects) {
      // A question may have come while an earlier pod was being deleted.
      const auto* const self = pods_.find(uid);
      if (self == nullptr) continue;
      const auto evidence = evidence_of_lost_delete(*self);
      if (evidence.empty()) continue;
      log::warning("pod ", uid, ": deleted, since ", evidence);
      co_await remove(uid, std::nullopt);
    }
  }
}

}  // namespace interlink::pods
