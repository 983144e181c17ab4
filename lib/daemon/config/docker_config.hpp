#pragma once

#include "common/k8s/image_name.hpp"

namespace interlink::config {

/// The site's RegistryAuthFile, or one of the two keys of a pull Secret.
enum class docker_config_kind : std::uint8_t { site_file, secret, dockercfg_secret };

/// The logins of a Docker config.json called `name`, or of the older .dockercfg. What it holds that cannot be used is
/// added to `warnings`. No message repeats a password.
result<k8s::registry_logins> parse_docker_config(std::string_view text, std::string_view name, strings& warnings,
                                                 docker_config_kind kind = docker_config_kind::site_file);

}  // namespace interlink::config
