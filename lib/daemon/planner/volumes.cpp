#include "daemon/planner/volumes.hpp"

#include <algorithm>
#include <set>

#include "daemon/planner/images.hpp"
#include "daemon/planner/persistent_volumes.hpp"
#include "daemon/planner/policy.hpp"

namespace interlink::plan {
namespace {

constexpr std::size_t max_volume_bytes = 32 << 20;

/// With a mode, an owner keeps a file from the pod's other users, so the pod must not run without it.
void refuse_file_owner(const field& user) {
  if (user) user.refuse("is not supported; fsGroup gives the files a group");
}

/// Fills volumes from the objects that came with the request.
class projector {
 public:
  explicit projector(const field& request)
      : pod_(request["pod"]), has_owner_for_tokens_(k8s::has_owner_for_tokens(pod_["spec"])) {
    for (const auto& handed : request["container"].items()) {
      for (const auto* list : {"configMaps", "secrets", "projectedvolumemaps"}) {
        for (const auto& object : handed[list].items())
          objects_.emplace(cat(list, "/", object["metadata"]["name"].text()), handed_object{object});
      }
    }
  }

  std::vector<file> files_of(std::string_view name, std::string_view type, const field& source) {
    files_.clear();
    refuse_file_owner(source["defaultUser"]);
    default_mode_ = static_cast<unsigned>(source["defaultMode"].number(0644, 0, 0777));
    if (type == "configMap") add_object("configMaps", source["name"], source, true);
    if (type == "secret") add_object("secrets", source["secretName"], source, true);
    if (type == "projected" || type == "downwardAPI") add_projection(name, type, source);

    const bool is_for_group = k8s::read_fs_group(pod_["spec"]).has_value();
    std::vector<file> all;
    for (auto& [path, each] : files_) {
      if (is_for_group) each.mode |= 0440;
      const auto below = files_.lower_bound(path + "/");
      if (below != files_.end() && below->first.starts_with(path + "/"))
        source.refuse(quote(path) + " is both a file and a directory");
      all.push_back(std::move(each));
    }
    return all;
  }

 private:
  struct handed_object {
    field source;
    std::optional<string_map> entries;
  };

  static string_map read_entries(std::string_view list, const field& object) {
    const std::string_view base64_section = list == "secrets" ? "data" : "binaryData";
    string_map all;
    for (const std::string_view section : {"data", "binaryData", "stringData"}) {
      const bool is_base64 = section == base64_section;
      for (const auto& [key, value] : object[section].members()) {
        const auto text = value.text();
        if (is_base64 && !from_base64(text)) value.refuse("is not base64");
        all[key] = is_base64 ? text : to_base64(text);
      }
    }
    return all;
  }

  /// The object's entries, in base64; null if it did not come with the request.
  /// It is read once, since any number of volumes may each take one key of it.
  const string_map* entries(std::string_view list, std::string_view name) {
    const auto found = objects_.find(cat(list, "/", name));
    if (found == objects_.end()) return nullptr;
    auto& object = found->second;
    if (!object.entries) object.entries = read_entries(list, object.source);
    return &*object.entries;
  }

  static std::string checked_path(std::string_view path, const field& where) {
    const auto inside = k8s::contained_path(path);
    if (!inside || inside->empty()) where.refuse(quote(path) + " must be a relative path without '..'");
    return *inside;
  }

  void add(std::string_view path, std::string content, const field& where) {
    total_ += content.size() + path.size() + 64;
    if (total_ > max_volume_bytes * 4 / 3) where.refuse("the pod's volumes hold more than 32 MiB");
    const auto inside = checked_path(path, where);
    files_[inside] = {inside, std::move(content), default_mode_};
  }

  /// Applies an item's mode, and says whether its file is there.
  bool finish_item(const field& item) {
    refuse_file_owner(item["user"]);
    const auto found = files_.find(checked_path(item["path"].required_text(), item["path"]));
    if (found != files_.end()) found->second.mode = static_cast<unsigned>(item["mode"].number(default_mode_, 0, 0777));
    return found != files_.end();
  }

  void add_object(std::string_view list, const field& name, const field& source, bool must_be_handed) {
    const auto* const object = entries(list, name.required_text());
    const auto items = source["items"].items();
    const bool optional = source["optional"].flag();
    if (!object && !optional && must_be_handed) name.refuse(quote(name.text()) + " did not come with the request");
    if (object && items.empty()) {
      for (const auto& [key, content] : *object) add(key, content, name);
    }
    for (const auto& item : items) {
      const auto key = item["key"].required_text();
      if (object && object->contains(key)) add(item["path"].required_text(), object->at(key), item["path"]);
      if (!finish_item(item) && !optional) item["key"].refuse(cat(quote(key), " is not in ", quote(name.text())));
    }
  }

  void add_downward(const field& source) {
    for (const auto& item : source["items"].items()) {
      if (finish_item(item)) continue;
      add(item["path"].text(), to_base64(k8s::downward_value(item, pod_).value_or("")), item["path"]);
      finish_item(item);
    }
  }

  void restrict_token(const field& path) {
    const auto found = files_.find(k8s::contained_path(path.text()).value_or(""));
    if (found != files_.end() && has_owner_for_tokens_) found->second.mode = 0600;
  }

  /// interLink has resolved most of these by final path. It leaves out Secrets, and sets no modes.
  void add_projection(std::string_view name, std::string_view type, const field& source) {
    if (const auto* const by_path = entries("projectedvolumemaps", name)) {
      for (const auto& [path, content] : *by_path) add(path, content, source);
    }
    const bool resolved = !files_.empty();
    if (type == "downwardAPI") add_downward(source);
    const auto parts = source["sources"].items();
    for (const auto& part : parts) {
      if (const auto secret = part["secret"]) {
        const bool accounted_for = !secret["items"].items().empty() || (resolved && parts.size() == 1);
        add_object("secrets", secret["name"], secret, !accounted_for);
      }
      if (const auto map = part["configMap"]; map && objects_.contains(cat("configMaps/", map["name"].text()))) {
        add_object("configMaps", map["name"], map, true);
      }
      for (const auto& item : part["configMap"]["items"].items()) finish_item(item);
      add_downward(part["downwardAPI"]);
      for (const auto* type : {"clusterTrustBundle", "podCertificate"}) {
        if (part[type]) part[type].refuse("is not supported");
      }
      refuse_file_owner(part["serviceAccountToken"]["user"]);
      if (const auto token = part["serviceAccountToken"]) restrict_token(token["path"]);
    }
  }

  field pod_;
  bool has_owner_for_tokens_;
  std::map<std::string, handed_object, std::less<>> objects_;  // by LIST/NAME
  std::map<std::string, file> files_;
  unsigned default_mode_ = 0;
  std::size_t total_ = 0;
};

void plan_host_path(volume& planned, const field& source, const config::settings& config) {
  planned.host_path = source["path"].required_text();
  if (!planned.host_path.starts_with('/') || !k8s::contained_path(planned.host_path.substr(1))) {
    source["path"].refuse("must be an absolute path without '..'");
  }
  check_host_path(planned.host_path, source["path"].path(), config);
  planned.allowed_roots = config.policy.host_paths;
  planned.host_type = source["type"].choice(
      {"", "DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice"});
}

void plan_claim(volume& planned, const field& source, std::string_view pod_namespace, const config::settings& config) {
  const auto claim = source["claimName"].required_text();
  const auto path = claim_path(config.policy.claims, pod_namespace, claim);
  if (!path) {
    const auto entry = cat(pod_namespace, "/", claim);
    const auto why = cat("the claim of volume ", quote(planned.name), " has no directory here");
    source.refuse(forbidden_unless_mapped(why, "Claims", config.policy.claims, entry), fault::forbidden);
  }
  planned.host_path = *path;
  planned.read_only = source["readOnly"].flag();
}

/// The execute machines have mounted the export already, so the volume is a directory of that mount.
void plan_export(volume& planned, const field& source, const field& where, const std::string& path,
                 const config::settings& config) {
  const auto inside = path.starts_with('/') ? k8s::contained_path(path.substr(1)) : std::nullopt;
  if (!inside) where.refuse("must be an absolute path without '..'");
  const auto wanted = cat(lowercase(source["server"].required_text()), ":/", *inside);
  // Sorted by name, so the last export that holds the path is the closest.
  for (const auto& [exported, mounted] : config.policy.nfs) {
    if (!lies_below(wanted, {exported})) continue;
    planned.host_path = cat(mounted, "/", wanted.substr(exported.size()));
    planned.allowed_roots = {mounted};
  }
  if (planned.host_path.empty()) {
    const auto why = cat("the export of volume ", quote(planned.name), " has no directory here");
    source.refuse(forbidden_unless_mapped(why, "NFS", config.policy.nfs, wanted), fault::forbidden);
  }
  planned.host_type = "Directory";
}

void plan_nfs(volume& planned, const field& source, const config::settings& config) {
  plan_export(planned, source, source["path"], source["path"].required_text(), config);
  planned.read_only = source["readOnly"].flag();
}

/// The NFS CSI driver reads its keys in any case.
void plan_nfs_driver(volume& planned, const field& attributes, const config::settings& config) {
  json::value lowered = json::object();
  for (const auto& [key, value] : attributes.text_map()) lowered.get_object()[lowercase(key)] = value;
  const field source(lowered, attributes.path());
  const auto below = source["subdir"].text();
  if (below.contains("${")) source["subdir"].refuse("a placeholder is not supported");
  const auto parts = split(cat(source["share"].required_text(), "/", below), "/");
  plan_export(planned, source, source["share"], "/" + join(parts, "/"), config);
}

void plan_persistent_volume(volume& planned, const field& bound, std::string_view pod_namespace,
                            const config::settings& config) {
  const auto spec = bound["spec"];
  const auto driver = spec["csi"]["driver"].text();
  if (spec["hostPath"]) {
    plan_host_path(planned, spec["hostPath"], config);
  } else if (spec["local"]) {
    plan_host_path(planned, spec["local"], config);
    planned.host_type = "Directory";
  } else if (spec["nfs"]) {
    plan_nfs(planned, spec["nfs"], config);
  } else if (driver == "nfs.csi.k8s.io") {
    plan_nfs_driver(planned, spec["csi"]["volumeAttributes"], config);
  } else if (driver == shared_folder_driver) {
    const auto& folder = planned.folder.emplace(read_shared_folder(bound, pod_namespace, config));
    planned.host_path = folder.root;
    planned.host_type = "Directory";
  } else {
    const auto entry = cat(pod_namespace, "/", spec["claimRef"]["name"].text());
    spec.refuse(forbidden_unless_mapped("is of a type that is not supported", "Claims", config.policy.claims, entry),
                fault::forbidden);
  }
  planned.read_only = asks_for_read_only(bound);
}

/// The folders of a class belong to their claims, whatever else of the file system is open to all pods.
void close_class_directories(volume& planned, const field& source, const config::settings& config) {
  if (planned.allowed_roots.empty()) return;
  const auto plain_path = "/" + k8s::contained_path(join(split(planned.host_path, "/"), "/")).value_or("");
  for (const auto& [name, root] : config.policy.storage_classes) {
    const auto reaches_it = [&root](const std::string& path) { return paths_overlap(path, root); };
    if (std::ranges::none_of(planned.allowed_roots, reaches_it)) continue;
    if (reaches_it(plain_path))
      source.refuse("overlaps a directory of Policy.StorageClasses, which only claims lead to", fault::forbidden);
    planned.closed_roots.push_back(root);
  }
}

void plan_image_volume(volume& planned, const field& source, const k8s::identity& id, const config::settings& config) {
  const auto reference = source["reference"];
  const auto name = k8s::read_image(reference);
  auto image = plan_image(name, reference.path(), id, config);
  image.owner = "volumes/" + planned.name;
  image.pull = k8s::read_pull_policy(source["pullPolicy"], name);
  if (image.image.starts_with('/')) {
    planned.host_path = image.image;
    planned.host_type = "Directory";
    planned.allowed_roots = image.roots;
  } else if (!image.image.starts_with("docker://")) {
    reference.refuse("only a docker:// image or a directory can be a volume");
  }
  planned.read_only = true;
  planned.image = std::move(image);
}

void plan_empty_dir(volume& planned, const field& source) {
  if (source["mode"].number(0777) != 0777) source["mode"].refuse("only 0777 is supported");
  planned.in_memory = source["medium"].choice({"", "Memory"}) == "Memory";
  if (const auto limit = source["sizeLimit"]) planned.size_limit = k8s::read_quantity(limit).ceil();
}

/// The member that gives a volume's source. With none, Kubernetes makes an emptyDir.
std::string type_of(const field& item) {
  for (const auto& [key, value] : item.members()) {
    if (key != "name" && value) return key;
  }
  return "emptyDir";
}

}  // namespace

bool needs_version_2(const volume& planned) { return planned.image || planned.folder || !planned.closed_roots.empty(); }

bool is_projection(const field& volume) {
  const auto type = type_of(volume);
  return type == "configMap" || type == "secret" || type == "projected" || type == "downwardAPI";
}

std::vector<file> project_files(const field& request, const field& volume) {
  const auto type = type_of(volume);
  return projector(request).files_of(volume["name"].text(), type, volume[type]);
}

std::vector<volume> plan_volumes(const field& request, const k8s::pod& pod, const config::settings& config) {
  std::set<std::string_view> mounted;
  for (const auto& container : pod.containers) {
    for (const auto& mount : container.mounts) mounted.insert(mount.volume);
  }
  projector projection(request);
  std::set<std::string, std::less<>> declared;
  std::vector<volume> volumes;
  for (const auto& item : request["pod"]["spec"]["volumes"].items()) {
    volume planned{.name = item["name"].required_text()};
    if (!declared.insert(planned.name).second) item["name"].refuse(quote(planned.name) + " is used twice");
    if (!mounted.contains(planned.name)) continue;
    const auto type = type_of(item);
    if (is_projection(item)) {
      if (!config.runtime.export_pod_data) continue;
      planned.files = projection.files_of(planned.name, type, item[type]);
      planned.read_only = true;
    } else if (const auto bound = request[persistent_volumes_key][planned.name]) {
      const auto path = cat(item.path(), ".persistentVolume");
      plan_persistent_volume(planned, field(bound.value(), path), pod.id.namespace_name, config);
      if (item["persistentVolumeClaim"]["readOnly"].flag()) planned.read_only = true;
    } else if (type == "hostPath") {
      plan_host_path(planned, item[type], config);
    } else if (type == "persistentVolumeClaim") {
      plan_claim(planned, item[type], pod.id.namespace_name, config);
    } else if (type == "nfs") {
      plan_nfs(planned, item[type], config);
    } else if (type == "image") {
      plan_image_volume(planned, item[type], pod.id, config);
    } else if (type == "emptyDir") {
      plan_empty_dir(planned, item[type]);
    } else {
      item[type].refuse(cat("volume ", quote(planned.name), " is of a type that is not supported"));
    }
    close_class_directories(planned, item, config);
    volumes.push_back(std::move(planned));
  }
  for (const auto& container : pod.containers) {
    for (const auto& mount : container.mounts) {
      if (!declared.contains(mount.volume))
        throw validation_error(cat(container.where, ".volumeMounts: there is no volume ", quote(mount.volume)));
    }
  }
  return volumes;
}

}  // namespace interlink::plan
