#pragma once

#include "common/k8s/image_name.hpp"

namespace interlink::config {

/// The logins of a Docker config.json called `name`, or of the older .dockercfg. What it holds that cannot be used is
/// added to `warnings`. No message repeats a password.
result<k8s::registry_logins> parse_docker_config(std::string_view text, std::string_view name, strings& warnings,
                                                 bool is_dockercfg = false);

}  // namespace interlink::config
