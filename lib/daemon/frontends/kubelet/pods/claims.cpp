#include "daemon/frontends/kubelet/pods/claims.hpp"

#include "daemon/planner/inputs.hpp"
#include "daemon/planner/persistent_volumes.hpp"

namespace interlink::kubelet {
namespace {

/// Each costs two calls, for which the starts of other pods wait.
constexpr std::size_t max_claims_of_a_pod = 100;

struct followed_claim {
  field volume;
  std::string name;
};

std::vector<followed_claim> claims_to_follow(const field& pod, const config::settings& config) {
  std::vector<followed_claim> all;
  for (const auto& volume : k8s::mounted_volumes(pod)) {
    if (auto name = plan::claim_to_follow(pod, volume, config); !name.empty()) all.push_back({volume, std::move(name)});
  }
  if (all.size() > max_claims_of_a_pod)
    pod["spec"]["volumes"].refuse(cat("a pod may mount at most ", max_claims_of_a_pod, " claims"));
  return all;
}

/// The pod waits whatever the cause, also for a missing right.
std::unexpected<error> storage_object_error(const field& volume, const std::string& subject, const error& cause) {
  if (cause.kind == fault::not_found) return fail(cat(volume.path(), ": there is no ", subject), fault::not_found);
  return fail(cat("cannot read the ", subject, ": ", cause.message), fault::unavailable);
}

task<result<json::value>> fetch_bound_volume(k8s_client::client* api, field pod, followed_claim wanted) {
  const auto namespace_name = pod["metadata"]["namespace"].text();
  const auto claim = co_await api->get(k8s_client::path_of(namespace_name, "persistentvolumeclaims", wanted.name));
  if (!claim) co_return storage_object_error(wanted.volume, "claim " + quote(wanted.name), claim.error());
  const auto name = try_parse([&] { return plan::bound_volume_of(pod, wanted.volume, field(*claim, "claim")); });
  if (!name) co_return std::unexpected(name.error());

  auto found = co_await api->get("/api/v1/persistentvolumes/" + *name);
  if (!found) co_return storage_object_error(wanted.volume, "PersistentVolume " + quote(*name), found.error());
  co_return try_parse([&] {
    plan::check_binding(wanted.volume, field(*claim, "claim"), field(*found, "persistentVolume"));
    return std::move(*found);
  });
}

}  // namespace

task<result<json::object>> fetch_persistent_volumes(k8s_client::client* api, const config::settings* config,
                                                    field pod) {
  const auto claims = try_parse([&] { return claims_to_follow(pod, *config); });
  if (!claims) co_return std::unexpected(claims.error());
  json::object by_volume;
  for (const auto& each : *claims) {
    auto found = co_await fetch_bound_volume(api, pod, each);
    if (!found) co_return std::unexpected(found.error());
    by_volume[each.volume["name"].text()] = std::move(*found);
  }
  co_return by_volume;
}

}  // namespace interlink::kubelet
