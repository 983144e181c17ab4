#include "daemon/planner/images.hpp"

#include "daemon/planner/policy.hpp"

namespace interlink::plan {

bool is_host_image(std::string_view image) { return image == "host" || image.starts_with("host:"); }

image_source plan_image(std::string name, const std::string& where, const k8s::identity& id,
                        const config::settings& config) {
  const auto& overrides = config.runtime.image_overrides;
  if (const auto found = overrides.find(name); found != overrides.end()) return {.image = found->second};
  if (is_host_image(name)) return {.image = std::move(name)};
  if (name.starts_with('/') && !name.starts_with("/cvmfs/"))
    name.insert(0, annotation(id, "htcondor-job.knoc.io/image-root"));
  if (const auto path = local_source(name)) {
    // A directory as the image shows the pod all that is in it, as a host path would.
    check_host_path(*path, where, config);
  } else if (!name.contains("://")) {
    name.insert(0, config.runtime.image_prefix);
  }
  image_source planned{.image = std::move(name)};
  if (local_source(planned.image)) planned.roots = config.policy.host_paths;
  return planned;
}

}  // namespace interlink::plan
