#include "daemon/planner/security.hpp"

#include <algorithm>
#include <set>

namespace interlink::k8s {
namespace {

std::uint64_t dropped_capabilities(const field& capabilities) {
  std::uint64_t dropped = 0;
  const auto drops = capabilities["drop"].texts();
  if (std::ranges::contains(drops, "all", lowercase)) dropped = usual_capabilities();
  for (const auto& name : capabilities["add"].texts()) dropped &= ~capability_bit(name);
  for (const auto& name : drops) dropped |= capability_bit(name);
  return dropped;
}

std::optional<std::uint32_t> read_id(const field& source) {
  if (!source) return std::nullopt;
  return static_cast<std::uint32_t>(source.number(0));
}

std::vector<std::uint32_t> read_pod_groups(const field& pod_spec) {
  std::set<std::uint32_t> groups;
  if (const auto fs_group = read_fs_group(pod_spec)) groups.insert(*fs_group);
  for (const auto& item : pod_spec["securityContext"]["supplementalGroups"].items())
    groups.insert(static_cast<std::uint32_t>(item.number(0)));
  return {groups.begin(), groups.end()};
}

/// A kubelet too ignores them on a machine without SELinux.
void check_other_systems_options(const field& context, std::set<std::string>& notices) {
  if (!context["seLinuxOptions"].members().empty()) notices.insert("seLinuxOptions are not applied");
  if (context["seLinuxChangePolicy"]) notices.insert("seLinuxChangePolicy is not applied");
  if (!context["windowsOptions"].members().empty()) notices.insert("windowsOptions are not applied");
}

/// Only root can load a profile. A kubelet too turns such a pod away where it cannot enforce one.
void refuse_apparmor(const field& profile, const field& annotation) {
  constexpr std::string_view why = "an AppArmor profile cannot be enforced in a job; leave it out, or say Unconfined";
  if (profile["type"].text("Unconfined") != "Unconfined") profile.refuse(why);
  if (annotation.text("unconfined") != "unconfined") annotation.refuse(why);
}

void check_container(const field& container, std::set<std::string>& notices) {
  const auto context = container["securityContext"];
  check_other_systems_options(context, notices);
  if (context["privileged"].flag()) notices.insert("privileged is not granted");
  if (context["procMount"].text("Default") != "Default") notices.insert("procMount is not applied");
  for (const auto& mount : container["volumeMounts"].items()) {
    if (mount["mountPropagation"].text("None") != "None") notices.insert("mountPropagation is not applied");
  }
  for (const auto& name : context["capabilities"]["add"].texts()) {
    if (capability_bit(name) == 0) notices.insert(cat("the capability ", one_line(name, 32), " is not granted"));
  }
}

}  // namespace

security_context read_security_context(const field& container, const field& pod) {
  const auto pod_spec = pod["spec"];
  const auto own = container["securityContext"];
  const auto inherited = [&](std::string_view key) { return own[key] ? own[key] : pod_spec["securityContext"][key]; };
  const auto escalation = own["allowPrivilegeEscalation"];
  const auto seccomp = inherited("seccompProfile")["type"].choice({"Unconfined", "RuntimeDefault", "Localhost"});
  if (seccomp == "Localhost")
    inherited("seccompProfile").refuse("a Localhost profile cannot be loaded in a job; RuntimeDefault can");
  const auto apparmor_key = "container.apparmor.security.beta.kubernetes.io/" + container["name"].text();
  refuse_apparmor(inherited("appArmorProfile"), pod["metadata"]["annotations"][apparmor_key]);
  const auto groups_policy = pod_spec["securityContext"]["supplementalGroupsPolicy"].choice({"Merge", "Strict"});
  const security_context found{.user = read_id(inherited("runAsUser")),
                               .group = read_id(inherited("runAsGroup")),
                               .non_root = inherited("runAsNonRoot").flag(),
                               .read_only_root = own["readOnlyRootFilesystem"].flag(),
                               .no_escalation = escalation && !escalation.flag(),
                               .default_seccomp = seccomp != "Unconfined",
                               .dropped = dropped_capabilities(own["capabilities"]),
                               .groups = read_pod_groups(pod_spec),
                               .strict_groups = groups_policy == "Strict"};
  if (found.non_root && found.user == 0U) inherited("runAsUser").refuse("is 0, which runAsNonRoot forbids");
  return found;
}

std::optional<std::uint32_t> read_fs_group(const field& pod_spec) {
  return read_id(pod_spec["securityContext"]["fsGroup"]);
}

bool has_owner_for_tokens(const field& pod_spec) {
  if (read_fs_group(pod_spec)) return true;
  std::set<std::optional<std::uint32_t>> users;
  for (const auto* list : {"initContainers", "containers"}) {
    for (const auto& container : pod_spec[list].items()) {
      const auto own = container["securityContext"]["runAsUser"];
      users.insert(read_id(own ? own : pod_spec["securityContext"]["runAsUser"]));
    }
  }
  return users.size() == 1 && !users.contains(std::nullopt);
}

strings settings_not_kept(const field& pod_spec) {
  constexpr std::size_t max_notices = 24;
  std::set<std::string> notices;
  const auto context = pod_spec["securityContext"];
  check_other_systems_options(context, notices);
  for (const auto& volume : pod_spec["volumes"].items()) {
    if (context["fsGroup"] && volume["persistentVolumeClaim"])
      notices.insert("fsGroup does not change the files of a claim, which the pod uses as the job's user");
  }
  for (const auto* key : {"hostPID", "hostIPC"}) {
    if (pod_spec[key].flag()) notices.insert(cat(key, " is not applied"));
  }
  for (const auto* list : {"initContainers", "containers", "ephemeralContainers"}) {
    for (const auto& container : pod_spec[list].items()) check_container(container, notices);
  }
  strings all(notices.begin(), notices.end());
  all.resize(std::min(all.size(), max_notices));
  return all;
}

}  // namespace interlink::k8s
