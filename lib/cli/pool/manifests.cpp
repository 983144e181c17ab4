#include "cli/pool/manifests.hpp"

#include "cli/pool/entrypoints.hpp"
#include "cli/pool/queue_claim.hpp"

namespace interlink::pool {
namespace {

using json::array;
using json::object;

object object_of(const string_map& members) {
  object all;
  for (const auto& [key, text] : members) all[key] = text;
  return all;
}

array list_of(object only) {
  array items;
  items.emplace_back(std::move(only));
  return items;
}

object pool_object(const spec& pool, std::string_view version, std::string_view kind, std::string_view suffix = {}) {
  object metadata{{"name", cat(pool.name, suffix)}};
  if (!pool.namespace_name.empty()) metadata["namespace"] = pool.namespace_name;
  metadata["labels"] = object{{pool_label, pool.name}};
  return {{"apiVersion", version}, {"kind", kind}, {"metadata", std::move(metadata)}};
}

object config_map(const spec& pool) {
  object files;
  for (const auto& node_role : pool.roles) {
    files["start-" + node_role.name] = entrypoint(pool, node_role);
    if (!node_role.init.empty()) files["init-" + node_role.name] = node_role.init;
  }
  auto made = pool_object(pool, "v1", "ConfigMap");
  made["data"] = std::move(files);
  return made;
}

/// The nodes need the manager's name before any of them can be ready.
object headless_service(const spec& pool) {
  auto made = pool_object(pool, "v1", "Service");
  made["spec"] = object{{"clusterIP", "None"},
                        {"publishNotReadyAddresses", true},
                        {"selector", object{{pool_label, pool.name}}},
                        {"ports", list_of({{"name", "htcondor"}, {"port", condor_port}})}};
  return made;
}

object queue_claim_manifest(const spec& pool, const queue_claim& claim) {
  auto made = pool_object(pool, "v1", "PersistentVolumeClaim");
  made["metadata"].as_object()["name"] = queue_claim_name(pool);
  object wanted{{"accessModes", array(1, "ReadWriteOnce")},
                {"resources", object{{"requests", object{{"storage", claim.size}}}}}};
  if (!claim.storage_class.empty()) wanted["storageClassName"] = claim.storage_class;
  made["spec"] = std::move(wanted);
  return made;
}

object security_context(const role& node_role) {
  if (!node_role.security_context.empty()) return node_role.security_context;
  // Apptainer makes a user namespace and mounts /proc in it, which the default profiles and masks forbid.
  const bool nests = node_role.name == "execute";
  object context{{"runAsNonRoot", true},
                 {"allowPrivilegeEscalation", false},
                 {"capabilities", object{{"drop", array(1, "ALL")}}},
                 {"seccompProfile", object{{"type", nests ? "Unconfined" : "RuntimeDefault"}}}};
  if (nests) {
    context["appArmorProfile"] = object{{"type", "Unconfined"}};
    context["procMount"] = "Unmasked";
  }
  return context;
}

array variables_of(const role& node_role) {
  auto variables = list_of({{"name", "CONDOR_CONFIG"}, {"value", cat(state_directory, "/condor_config")}});
  // The kubelet would expand $(NAME).
  for (const auto& [name, text] : node_role.environment) {
    variables.emplace_back(object{{"name", name}, {"value", replace_all(text, "$", "$$")}});
  }
  return variables;
}

object container_of(const role& node_role) {
  const auto script = cat(entrypoints_directory, "/start-", node_role.name);
  object container{{"name", node_role.name},
                   {"image", node_role.image},
                   {"imagePullPolicy", "IfNotPresent"},
                   {"command", array{"/bin/sh", script}},
                   {"env", variables_of(node_role)}};
  if (!node_role.environment_secret.empty()) {
    container["envFrom"] = list_of({{"secretRef", object{{"name", node_role.environment_secret}}}});
  }
  if (!node_role.working_directory.empty()) container["workingDir"] = node_role.working_directory;
  auto& resources = container["resources"].emplace_object();
  if (!node_role.requests.empty()) resources["requests"] = object_of(node_role.requests);
  if (!node_role.limits.empty()) resources["limits"] = object_of(node_role.limits);
  container["ports"] = list_of({{"name", "htcondor"}, {"containerPort", condor_port}});
  container["readinessProbe"] = object{
      {"exec", object{{"command", array{"/bin/sh", script, "ready"}}}}, {"periodSeconds", 10}, {"timeoutSeconds", 10}};
  container["securityContext"] = security_context(node_role);
  container["volumeMounts"] =
      array{object{{"name", "entrypoints"}, {"mountPath", entrypoints_directory}, {"readOnly", true}},
            object{{"name", "credentials"}, {"mountPath", credentials_directory}, {"readOnly", true}},
            object{{"name", "state"}, {"mountPath", state_directory}}};
  return container;
}

/// Jobs run as the execute node's own user, so the signing key stays away from there.
array credentials_of(const role& node_role) {
  if (node_role.name == "execute") return list_of({{"key", "execute-token"}, {"path", "token"}});
  return {object{{"key", "daemon-token"}, {"path", "token"}}, object{{"key", "signing-key"}, {"path", "signing-key"}}};
}

void mount_queue(const spec& pool, const role& node_role, object& pod) {
  constexpr int group_of_the_image = 1000;
  const auto* const own_group = node_role.security_context.if_contains("runAsGroup");
  // A new volume belongs to root.
  pod["securityContext"] = object{{"fsGroup", own_group != nullptr ? *own_group : json::value(group_of_the_image)},
                                  {"fsGroupChangePolicy", "OnRootMismatch"}};
  const object claim{{"claimName", queue_claim_name(pool)}};
  pod["volumes"].as_array().emplace_back(object{{"name", "queue"}, {"persistentVolumeClaim", claim}});
  auto& mounts = pod["containers"].at(0).at("volumeMounts").as_array();
  mounts.emplace_back(object{{"name", "queue"}, {"mountPath", queue_directory}});
}

object pod_spec(const spec& pool, const role& node_role) {
  object pod{{"restartPolicy", pool.stateful ? "Always" : "OnFailure"},
             {"automountServiceAccountToken", false},
             {"enableServiceLinks", false}};
  // Kubernetes unmasks /proc only for a pod with a user namespace of its own.
  if (security_context(node_role)["procMount"] == "Unmasked") pod["hostUsers"] = false;
  if (!node_role.pull_secret.empty()) pod["imagePullSecrets"] = list_of({{"name", node_role.pull_secret}});
  pod["containers"] = list_of(container_of(node_role));
  pod["volumes"] = array{object{{"name", "entrypoints"}, {"configMap", object{{"name", pool.name}}}},
                         object{{"name", "credentials"},
                                {"secret", object{{"secretName", pool.name}, {"items", credentials_of(node_role)}}}},
                         object{{"name", "state"}, {"emptyDir", object()}}};
  if (pool.mounts_queue(node_role)) mount_queue(pool, node_role, pod);
  return pod;
}

object selector_of(const spec& pool, const role& node_role) {
  return {{pool_label, pool.name}, {role_label, node_role.name}};
}

object pod_template(const spec& pool, const role& node_role) {
  auto labels = selector_of(pool, node_role);
  labels[revision_label] = revision(pool, node_role);
  return {{"metadata", object{{"labels", std::move(labels)}}}, {"spec", pod_spec(pool, node_role)}};
}

object job_set(const spec& pool) {
  array jobs;
  for (const auto& node_role : pool.roles) {
    // One failed Job ends the whole JobSet, so only the deadline may fail one.
    object job{{"completionMode", "Indexed"},
               {"completions", pool.count_of(node_role)},
               {"parallelism", pool.count_of(node_role)},
               {"backoffLimit", INT32_MAX}};
    if (pool.deadline_seconds > 0) job["activeDeadlineSeconds"] = pool.deadline_seconds;
    job["template"] = pod_template(pool, node_role);
    jobs.emplace_back(
        object{{"name", node_role.name}, {"replicas", 1}, {"template", object{{"spec", std::move(job)}}}});
  }
  auto made = pool_object(pool, "jobset.x-k8s.io/v1alpha2", "JobSet");
  const object network{{"enableDNSHostnames", true}, {"subdomain", pool.name}, {"publishNotReadyAddresses", true}};
  made["spec"] = object{{"network", network}, {"replicatedJobs", std::move(jobs)}};
  return made;
}

object stateful_set(const spec& pool, const role& node_role) {
  auto made = pool_object(pool, "apps/v1", "StatefulSet", "-" + node_role.name);
  made["spec"] = object{{"serviceName", pool.name},
                        {"replicas", pool.count_of(node_role)},
                        {"podManagementPolicy", "Parallel"},
                        {"selector", object{{"matchLabels", selector_of(pool, node_role)}}},
                        {"template", pod_template(pool, node_role)}};
  return made;
}

}  // namespace

std::vector<json::object> manifests(const spec& pool) {
  std::vector<object> all;
  all.push_back(config_map(pool));
  all.push_back(headless_service(pool));
  if (pool.queue) all.push_back(queue_claim_manifest(pool, *pool.queue));
  if (pool.stateful) {
    for (const auto& node_role : pool.roles) all.push_back(stateful_set(pool, node_role));
  } else {
    all.push_back(job_set(pool));
  }
  return all;
}

json::object secret_manifest(const spec& pool, const string_map& credentials) {
  auto made = pool_object(pool, "v1", "Secret");
  auto& data = made["data"].emplace_object();
  for (const auto& [key, bytes] : credentials) data[key] = to_base64(bytes);
  return made;
}

std::string revision(const spec& pool, const role& node_role) {
  return to_hex(stable_hash(cat(to_text(pod_spec(pool, node_role)), entrypoint(pool, node_role), node_role.init)));
}

}  // namespace interlink::pool
