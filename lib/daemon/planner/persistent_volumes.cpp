#include "daemon/planner/persistent_volumes.hpp"

#include <algorithm>

#include "daemon/planner/pod_spec.hpp"
#include "daemon/planner/policy.hpp"

namespace interlink::plan {
namespace {

[[noreturn]] void wait_for_claim(const field& volume, const field& claim, std::string_view why) {
  volume.refuse(cat("the claim ", quote(claim["metadata"]["name"].text()), " ", why), fault::not_found);
}

bool is_controlled_by(const field& object, const field& pod) {
  const auto is_the_pod = [uid = pod["metadata"]["uid"].text()](const field& owner) {
    return owner["controller"].flag() && owner["uid"].text() == uid;
  };
  return std::ranges::any_of(object["metadata"]["ownerReferences"].items(), is_the_pod);
}

}  // namespace

std::optional<std::string> claim_path(const string_map& claims, std::string_view pod_namespace,
                                      std::string_view claim) {
  // Such a name would spell another namespace's entry.
  if (claim.contains('/')) return std::nullopt;
  if (const auto own = claims.find(cat(pod_namespace, "/", claim)); own != claims.end()) return own->second;
  if (const auto common = claims.find(cat("*/", claim)); common != claims.end()) return common->second;
  return std::nullopt;
}

std::string claim_to_follow(const field& pod, const field& volume, const config::settings& config) {
  if (volume["ephemeral"]) return cat(pod["metadata"]["name"].text(), "-", volume["name"].text());
  if (!volume["persistentVolumeClaim"]) return {};
  const auto source = volume["persistentVolumeClaim"]["claimName"];
  auto name = source.required_text();
  if (claim_path(config.policy.claims, pod["metadata"]["namespace"].text(), name)) return {};
  if (!k8s::is_safe_name(name)) source.refuse(quote(name) + " is not the name of a claim");
  return name;
}

std::string bound_volume_of(const field& pod, const field& volume, const field& claim) {
  if (volume["ephemeral"] && !is_controlled_by(claim, pod)) wait_for_claim(volume, claim, "was not made for this pod");
  if (claim["metadata"]["deletionTimestamp"]) wait_for_claim(volume, claim, "is being deleted");
  if (claim["spec"]["volumeMode"].text() == "Block") volume.refuse("a claim with volumeMode Block is not supported");
  auto name = claim["spec"]["volumeName"].text();
  const bool is_bound = claim["status"]["phase"].text() == "Bound" && k8s::is_safe_name(name);
  if (!is_bound) wait_for_claim(volume, claim, "is not bound");
  return name;
}

void check_binding(const field& volume, const field& claim, const field& persistent_volume) {
  const auto holder = persistent_volume["spec"]["claimRef"]["uid"].text();
  if (holder != claim["metadata"]["uid"].required_text())
    wait_for_claim(volume, claim, "names a PersistentVolume that is not bound to it");
}

bool asks_for_read_only(const field& persistent_volume) {
  const auto spec = persistent_volume["spec"];
  return spec["nfs"]["readOnly"].flag() || spec["csi"]["readOnly"].flag() ||
         std::ranges::contains(split(join(spec["mountOptions"].texts(), ","), ","), "ro") ||
         spec["accessModes"].texts() == strings{"ReadOnlyMany"};
}

std::string folder_name(std::string_view claim_namespace, std::string_view persistent_volume) {
  // Neither name can have this separator.
  return cat(claim_namespace, "_", persistent_volume);
}

shared_folder read_shared_folder(const field& persistent_volume, std::string_view claim_namespace,
                                 const config::settings& config) {
  const auto source = persistent_volume["spec"]["csi"];
  const auto attributes = source["volumeAttributes"];
  const auto metadata = persistent_volume["metadata"];
  shared_folder folder{.root = attributes["directory"].required_text(),
                       .marker = attributes["marker"].required_text(),
                       .name = source["volumeHandle"].required_text(),
                       .volume_uid = metadata["uid"].required_text()};

  if (attributes["node"].text() != config.node.name) attributes["node"].refuse("is another node", fault::forbidden);
  const auto class_name = persistent_volume["spec"]["storageClassName"].text();
  const auto& classes = config.policy.storage_classes;
  if (const auto listed = classes.find(class_name); listed == classes.end() || listed->second != folder.root) {
    const auto why = cat("is not the directory of the class ", quote(class_name), " here");
    attributes["directory"].refuse(forbidden_unless_mapped(why, "StorageClasses", classes, class_name),
                                   fault::forbidden);
  }
  if (!folder.marker.starts_with(marker_prefix) || !is_word(folder.marker, "-."))
    attributes["marker"].refuse("is not the name of a marker", fault::forbidden);
  if (folder.name != folder_name(claim_namespace, metadata["name"].text()) || !k8s::is_safe_name(folder.name))
    source["volumeHandle"].refuse("is not this volume's folder in " + quote(claim_namespace), fault::forbidden);
  return folder;
}

}  // namespace interlink::plan
