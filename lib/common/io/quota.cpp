#include "common/io/quota.hpp"

#include "common/util/metrics.hpp"
#include "common/util/text.hpp"

namespace interlink::io {
namespace {

constexpr metrics::family limit_refusals{"interlink_limit_refusals_total",
                                         "Connections, sessions and reviews that a limit has turned away."};
constexpr std::uint64_t share_per_free_unit = 3;

}  // namespace

std::uint64_t& limit_counter(std::string_view limit) {
  return metrics::counter(limit_refusals, metrics::format_labels({{"limit", limit}}));
}

quota::quota(std::string_view name, bounds limits) : limits_(limits), refusals_(&limit_counter(name)) {}

quota::permit quota::take(const std::string& holder) {
  const auto found = used_->by_holder.find(holder);
  const std::size_t held = found != used_->by_holder.end() ? found->second : 0;
  const auto free = limits_.total - used_->total;
  if (held >= limits_.per_holder || held >= share_per_free_unit * free) {
    ++*refusals_;
    return nullptr;
  }

  ++used_->by_holder[holder];
  ++used_->total;
  const auto release = [used = used_, holder](void* /*unowned*/) {
    --used->total;
    if (--used->by_holder[holder] == 0) used->by_holder.erase(holder);
  };
  return {used_.get(), release};
}

pod_quota::pod_quota(std::string_view name, std::string_view noun, std::size_t total, std::size_t per_pod)
    : noun_(noun),
      per_pod_(per_pod),
      by_namespace_(name, {.total = total}),
      by_pod_(cat(name, "_per_pod"), {.per_holder = per_pod}) {}

result<quota::permit> pod_quota::take(const quota_owner& owner) {
  auto of_pod = by_pod_.take(owner.pod_uid);
  if (!of_pod) return fail(cat("the pod has ", per_pod_, " ", noun_, " already"), fault::over_quota);
  auto of_namespace = by_namespace_.take(owner.namespace_name);
  if (!of_namespace) {
    const auto name = quote(owner.namespace_name);
    return fail(cat("the namespace ", name, " has its share of the node's ", noun_, " already"), fault::over_quota);
  }
  return std::make_shared<std::pair<quota::permit, quota::permit>>(std::move(of_pod), std::move(of_namespace));
}

}  // namespace interlink::io
