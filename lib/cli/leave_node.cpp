#include "cli/leave_node.hpp"

#include "cli/list_each.hpp"
#include "cli/terminal.hpp"
#include "daemon/frontends/kubelet/node/node_object.hpp"
#include "daemon/k8s_client/signing_requests.hpp"
#include "daemon/volumes/reclaiming.hpp"

namespace interlink::cli {
namespace {

/// A kind of object that the node's account may consist of.
struct account_resource {
  std::string_view group;
  std::string_view resource;
  bool is_made_by_join = true;
};

/// The account loses its rights before the policy that limits them goes.
constexpr std::array account_resources{
    account_resource{"/apis/rbac.authorization.k8s.io/v1", "clusterrolebindings"},
    account_resource{"/apis/rbac.authorization.k8s.io/v1", "rolebindings"},
    account_resource{"/api/v1", "serviceaccounts"},
    account_resource{"/apis/rbac.authorization.k8s.io/v1", "clusterroles"},
    account_resource{"/apis/rbac.authorization.k8s.io/v1", "roles"},
    account_resource{"/apis/admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings"},
    account_resource{"/apis/admissionregistration.k8s.io/v1", "validatingadmissionpolicies"},
    account_resource{"/apis/certificates.k8s.io/v1", "certificatesigningrequests", false}};

bool is_absent(const result<json::value>& response) { return !response && response.error().kind == fault::not_found; }

/// Prints `done` after a success. An object that has gone needs no change.
result<> report_change(const result<json::value>& response, std::string_view done) {
  if (!response && !is_absent(response)) return std::unexpected(response.error());
  if (response && !done.empty()) print(cat(done, "\n"));
  return {};
}

/// So that a later object of the same name stays.
json::object deletion_of(std::string_view uid) { return {{"preconditions", json::object{{"uid", uid}}}}; }

std::string path_of_pod(const leaving_pod& pod) { return k8s_client::path_of(pod.namespace_name, "pods", pod.name); }

std::string reference_to(const leaving_pod& pod) { return cat("pod ", pod.namespace_name, "/", pod.name); }

leaving_pod read_leaving_pod(const field& pod) {
  const auto metadata = pod["metadata"];
  const auto phase = pod["status"]["phase"].text();
  const bool is_deleted = static_cast<bool>(metadata["deletionTimestamp"]);
  return {.namespace_name = metadata["namespace"].text(),
          .name = metadata["name"].text(),
          .uid = metadata["uid"].text(),
          .is_deleted = is_deleted,
          .is_released = is_deleted && metadata["deletionGracePeriodSeconds"].number(0, 0, INT64_MAX) == 0,
          .has_ended = phase == "Succeeded" || phase == "Failed"};
}

/// A Job or a StatefulSet waits for a final phase before it lets go of a pod.
json::object failed_status_of(const leaving_pod& pod) {
  const std::string_view reason = "NodeRemoved";
  const std::string_view message = "the node has left the cluster";
  json::object status{{"phase", "Failed"}, {"reason", reason}, {"message", message}};
  status["conditions"].emplace_array().emplace_back(json::object{{"type", "DisruptionTarget"},
                                                                 {"status", "True"},
                                                                 {"reason", reason},
                                                                 {"message", message},
                                                                 {"lastTransitionTime", format_time(wall_now())}});
  return {{"metadata", json::object{{"uid", pod.uid}}}, {"status", std::move(status)}};
}

}  // namespace

task<result<node_owner>> read_node_owner(k8s_client::client* api, std::string node) {
  const auto response = co_await api->get("/api/v1/nodes/" + node);
  if (is_absent(response)) co_return node_owner();
  co_return response.and_then([](const json::value& object) {
    return try_parse([&] {
      const field top(object, "node");
      const auto owned = kubelet::is_a_real_node(top) ? kubelet::ownership() : kubelet::ownership_of(top);
      return node_owner{top["metadata"]["uid"].required_text(), owned.instance, owned.predecessors};
    });
  });
}

node_removal::node_removal(k8s_client::client& api, std::string node, std::string node_uid,
                           kubelet::holder_identity holder)
    : api_(&api), node_(std::move(node)), node_uid_(std::move(node_uid)), holder_(std::move(holder)) {}

task<result<std::vector<leaving_pod>>> node_removal::list_pods() {
  std::vector<leaving_pod> pods;
  const std::function<void(const field&)> take = [&pods](const field& pod) { pods.push_back(read_leaving_pod(pod)); };
  const auto listed = co_await list_each(api_, "/api/v1", "pods", take, "spec.nodeName=" + node_);
  co_return listed.transform([&] { return std::move(pods); });
}

task<result<std::vector<kept_volume>>> node_removal::list_volumes() {
  std::vector<kept_volume> kept;
  const std::function<void(const field&)> take = [&](const field& object) {
    const auto volume = volumes::read_made_volume(object, node_);
    if (!volume) return;
    const auto directory = object["spec"]["csi"]["volumeAttributes"]["directory"].text();
    kept.push_back({.name = volume->name,
                    .version = volume->version,
                    .path = one_line(cat(directory, "/", volume->folder, "/data")),
                    .has_finalizer = volume->has_finalizer});
  };
  const auto listed = co_await list_each(api_, "/api/v1", "persistentvolumes", take, "");
  co_return listed.transform([&] { return std::move(kept); });
}

task<result<>> node_removal::check_permissions() {
  json::object dry_run;
  dry_run["dryRun"].emplace_array().emplace_back("All");
  auto allowed = report_change(co_await api_->remove(node_path(), dry_run), "");
  if (allowed) allowed = report_change(co_await api_->remove(kubelet::path_of_lease(node_), dry_run), "");
  co_return allowed;
}

task<result<>> node_removal::check_lease() {
  const auto response = co_await api_->get(kubelet::path_of_lease(node_));
  if (!response) {
    lease_observer_.reset();
    co_return report_change(response, "");
  }
  const auto other_holder = try_parse([&] {
    const field lease(*response, "lease");
    const auto holder = lease["spec"]["holderIdentity"].text();
    const bool is_free = holder_.is_named(holder) || lease_observer_.is_abandoned(lease, steady_now(), wall_now());
    return is_free ? std::string() : holder;
  });
  if (!other_holder) co_return std::unexpected(other_holder.error());
  if (other_holder->empty()) co_return result<>();
  co_return fail(cat("the node's Lease, held by ", one_line(*other_holder, 200),
                     ", has not expired; if that daemon still runs, stop it or run this with its data directory"),
                 fault::unavailable);
}

task<result<>> node_removal::cordon() {
  if (node_uid_.empty()) co_return result<>();
  const json::object change{{"metadata", json::object{{"uid", node_uid_}}},
                            {"spec", json::object{{"unschedulable", true}}}};
  co_return report_change(co_await api_->patch(node_path(), change), "cordoned node " + node_);
}

task<result<>> node_removal::delete_pods() {
  const auto pods = co_await list_pods();
  if (!pods) co_return std::unexpected(pods.error());
  for (const auto& pod : *pods) {
    if (pod.is_deleted) continue;
    const auto response = co_await api_->remove(path_of_pod(pod), deletion_of(pod.uid));
    auto deleted = report_change(response, "deleted " + reference_to(pod));
    if (!deleted) co_return deleted;
  }
  co_return result<>();
}

task<result<>> node_removal::release_volumes() {
  const auto kept = co_await list_volumes();
  if (!kept) co_return std::unexpected(kept.error());
  for (const auto& volume : *kept) {
    result<> released;
    if (volume.has_finalizer) {
      const auto change = volumes::patch_without_finalizer(volume.version);
      released = report_change(co_await api_->patch("/api/v1/persistentvolumes/" + volume.name, change), "");
    }
    if (!released) co_return released;
    print(cat("kept the files of persistentvolume ", volume.name, " in ", volume.path, "\n"));
  }
  co_return result<>();
}

task<result<>> node_removal::check_node_has_gone() {
  const auto owner = co_await read_node_owner(api_, node_);
  if (!owner) co_return std::unexpected(owner.error());
  if (owner->node_uid.empty()) co_return result<>();
  if (owner->node_uid == node_uid_) co_return fail("a finalizer keeps the Node " + node_, fault::unavailable);
  co_return fail(cat("the Node ", node_, " has been made again"));
}

task<result<>> node_removal::delete_node() {
  if (!node_uid_.empty() && !is_node_deleted_) {
    const auto response = co_await api_->remove(node_path(), deletion_of(node_uid_));
    const bool is_another_node = !response && response.error().kind == fault::conflict;
    auto deleted = report_change(response, "deleted node " + node_);
    if (!deleted && !is_another_node) co_return deleted;
    is_node_deleted_ = true;
  }
  auto gone = co_await check_node_has_gone();
  if (!gone) co_return gone;
  const json::object no_options;
  co_return report_change(co_await api_->remove(kubelet::path_of_lease(node_), no_options), "deleted lease " + node_);
}

task<result<>> node_removal::release(leaving_pod pod) {
  result<> ended;
  if (!pod.has_ended)
    ended = report_change(co_await api_->patch(path_of_pod(pod) + "/status", failed_status_of(pod)), "");
  if (!ended || pod.is_released) co_return ended;
  auto options = deletion_of(pod.uid);
  options["gracePeriodSeconds"] = 0;
  const auto done = pod.is_deleted ? std::string() : "deleted " + reference_to(pod);
  co_return report_change(co_await api_->remove(path_of_pod(pod), options), done);
}

task<result<>> node_removal::release_pods() {
  const auto pods = co_await list_pods();
  if (!pods) co_return std::unexpected(pods.error());
  // After the list, so that none of these pods can be a later Node's.
  auto gone = co_await check_node_has_gone();
  if (!gone) co_return gone;
  for (const auto& pod : *pods) {
    auto released = co_await release(pod);
    if (!released) co_return released;
  }
  co_return result<>();
}

task<result<std::vector<account_object>>> list_account_objects(k8s_client::client* api, std::string node) {
  std::vector<account_object> found;
  for (const auto& kind : account_resources) {
    const std::function<void(const field&)> take = [&](const field& object) {
      const auto name = object["metadata"]["name"].required_text();
      const auto namespace_name = object["metadata"]["namespace"].text();
      const auto scope = namespace_name.empty() ? "" : "/namespaces/" + namespace_name;
      found.push_back({.reference = cat(kind.resource, " ", namespace_name, scope.empty() ? "" : "/", name),
                       .path = cat(kind.group, scope, "/", kind.resource, "/", http_client::escape(name))});
    };
    auto labels = cat(k8s_client::owning_node_label, "=", node);
    if (kind.is_made_by_join) labels += ",app.kubernetes.io/managed-by=interlink-htcondor";
    const auto listed = co_await list_each(api, std::string(kind.group), std::string(kind.resource), take, "", labels);
    // An older API server has no admission policies.
    if (!listed && listed.error().kind != fault::not_found) co_return std::unexpected(listed.error());
  }
  co_return found;
}

task<result<>> delete_account_objects(k8s_client::client* api, std::string node) {
  const auto objects = co_await list_account_objects(api, std::move(node));
  if (!objects) co_return std::unexpected(objects.error());
  const json::object no_options;
  for (const auto& each : *objects) {
    auto deleted = report_change(co_await api->remove(each.path, no_options), "deleted " + each.reference);
    if (!deleted) co_return deleted;
  }
  co_return result<>();
}

}  // namespace interlink::cli
