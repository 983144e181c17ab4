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
  for (const auto& part : pool.roles) {
    files["start-" + part.name] = entrypoint(pool, part);
    if (!part.init.empty()) files["init-" + part.name] = part.init;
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

object security_context(const role& part) {
  if (!part.security_context.empty()) return part.security_context;
  // Apptainer makes a user namespace and mounts /proc in it, which the default profiles and masks forbid.
  const bool nests = part.name == "execute";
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

array variables_of(const role& part) {
  auto variables = list_of({{"name", "CONDOR_CONFIG"}, {"value", cat(state_directory, "/condor_config")}});
  // The kubelet would expand $(NAME).
  for (const auto& [name, text] : part.environment) {
    variables.emplace_back(object{{"name", name}, {"value", replace_all(text, "$", "$$")}});
  }
  return variables;
}

object container_of(const role& part) {
  const auto script = cat(entrypoints_directory, "/start-", part.name);
  object container{{"name", part.name},
                   {"image", part.image},
                   {"imagePullPolicy", "IfNotPresent"},
                   {"command", array{"/bin/sh", script}},
                   {"env", variables_of(part)}};
  if (!part.environment_secret.empty()) {
    container["envFrom"] = list_of({{"secretRef", object{{"name", part.environment_secret}}}});
  }
  if (!part.working_directory.empty()) container["workingDir"] = part.working_directory;
  auto& resources = container["resources"].emplace_object();
  if (!part.requests.empty()) resources["requests"] = object_of(part.requests);
  if (!part.limits.empty()) resources["limits"] = object_of(part.limits);
  container["ports"] = list_of({{"name", "htcondor"}, {"containerPort", condor_port}});
  container["readinessProbe"] = object{
      {"exec", object{{"command", array{"/bin/sh", script, "ready"}}}}, {"periodSeconds", 10}, {"timeoutSeconds", 10}};
  container["securityContext"] = security_context(part);
  container["volumeMounts"] =
      array{object{{"name", "entrypoints"}, {"mountPath", entrypoints_directory}, {"readOnly", true}},
            object{{"name", "credentials"}, {"mountPath", credentials_directory}, {"readOnly", true}},
            object{{"name", "state"}, {"mountPath", state_directory}}};
  return container;
}

/// Jobs run as the execute node's own user, so the signing key stays away from there.
array credentials_of(const role& part) {
  if (part.name == "execute") return list_of({{"key", "execute-token"}, {"path", "token"}});
  return {object{{"key", "daemon-token"}, {"path", "token"}}, object{{"key", "signing-key"}, {"path", "signing-key"}}};
}

void mount_queue(const spec& pool, const role& part, object& pod) {
  constexpr int group_of_the_image = 1000;
  const auto* const own_group = part.security_context.if_contains("runAsGroup");
  // A new volume belongs to root.
  pod["securityContext"] = object{{"fsGroup", own_group != nullptr ? *own_group : json::value(group_of_the_image)},
                                  {"fsGroupChangePolicy", "OnRootMismatch"}};
  const object claim{{"claimName", queue_claim_name(pool)}};
  pod["volumes"].as_array().emplace_back(object{{"name", "queue"}, {"persistentVolumeClaim", claim}});
  auto& mounts = pod["containers"].at(0).at("volumeMounts").as_array();
  mounts.emplace_back(object{{"name", "queue"}, {"mountPath", queue_directory}});
}

object pod_spec(const spec& pool, const role& part) {
  object pod{{"restartPolicy", pool.stateful ? "Always" : "OnFailure"},
             {"automountServiceAccountToken", false},
             {"enableServiceLinks", false}};
  // Kubernetes unmasks /proc only for a pod with a user namespace of its own.
  if (security_context(part)["procMount"] == "Unmasked") pod["hostUsers"] = false;
  if (!part.pull_secret.empty()) pod["imagePullSecrets"] = list_of({{"name", part.pull_secret}});
  pod["containers"] = list_of(container_of(part));
  pod["volumes"] = array{
      object{{"name", "entrypoints"}, {"configMap", object{{"name", pool.name}}}},
      object{{"name", "credentials"}, {"secret", object{{"secretName", pool.name}, {"items", credentials_of(part)}}}},
      object{{"name", "state"}, {"emptyDir", object()}}};
  if (pool.mounts_queue(part)) mount_queue(pool, part, pod);
  return pod;
}

object selector_of(const spec& pool, const role& part) { return {{pool_label, pool.name}, {role_label, part.name}}; }

object pod_template(const spec& pool, const role& part) {
  auto labels = selector_of(pool, part);
  labels[revision_label] = revision(pool, part);
  return {{"metadata", object{{"labels", std::move(labels)}}}, {"spec", pod_spec(pool, part)}};
}

object job_set(const spec& pool) {
  array jobs;
  for (const auto& part : pool.roles) {
    // One failed Job ends the whole JobSet, so only the deadline may fail one.
    object job{{"completionMode", "Indexed"},
               {"completions", pool.count_of(part)},
               {"parallelism", pool.count_of(part)},
               {"backoffLimit", INT32_MAX}};
    if (pool.deadline_seconds > 0) job["activeDeadlineSeconds"] = pool.deadline_seconds;
    job["template"] = pod_template(pool, part);
    jobs.emplace_back(object{{"name", part.name}, {"replicas", 1}, {"template", object{{"spec", std::move(job)}}}});
  }
  auto made = pool_object(pool, "jobset.x-k8s.io/v1alpha2", "JobSet");
  const object network{{"enableDNSHostnames", true}, {"subdomain", pool.name}, {"publishNotReadyAddresses", true}};
  made["spec"] = object{{"network", network}, {"replicatedJobs", std::move(jobs)}};
  return made;
}

object stateful_set(const spec& pool, const role& part) {
  auto made = pool_object(pool, "apps/v1", "StatefulSet", "-" + part.name);
  made["spec"] = object{{"serviceName", pool.name},
                        {"replicas", pool.count_of(part)},
                        {"podManagementPolicy", "Parallel"},
                        {"selector", object{{"matchLabels", selector_of(pool, part)}}},
                        {"template", pod_template(pool, part)}};
  return made;
}

}  // namespace

std::vector<json::object> manifests(const spec& pool) {
  std::vector<object> all;
  all.push_back(config_map(pool));
  all.push_back(headless_service(pool));
  if (pool.queue) all.push_back(queue_claim_manifest(pool, *pool.queue));
  if (pool.stateful) {
    for (const auto& part : pool.roles) all.push_back(stateful_set(pool, part));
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

std::string revision(const spec& pool, const role& part) {
  return to_hex(stable_hash(cat(to_text(pod_spec(pool, part)), entrypoint(pool, part), part.init)));
}

}  // namespace interlink::pool
