#include "daemon/config/docker_config.hpp"

#include "daemon/config/entry.hpp"

namespace interlink::config {
namespace {

/// Empty if the entry holds no user and password.
std::string read_login(const entry& source) {
  const auto user = source["username"].line();
  if (!user.empty()) return to_base64(cat(user, ":", source["password"].text()));
  const auto coded = source["auth"].line();
  if (coded.empty()) return {};
  const auto login = from_base64(coded).value_or("");
  if (!login.contains(':')) source["auth"].refuse("must be USER:PASSWORD in base64");
  // `echo USER:PASSWORD | base64` adds a line end.
  return to_base64(login.substr(0, login.find_last_not_of("\r\n") + 1));
}

}  // namespace

result<k8s::registry_logins> parse_docker_config(std::string_view text, std::string_view name, strings& warnings,
                                                 docker_config_kind kind) {
  const bool is_dockercfg = kind == docker_config_kind::dockercfg_secret;
  const auto scope_of = kind == docker_config_kind::site_file ? k8s::login_scope : k8s::kubelet_login_scope;
  return try_parse([&] {
    document file(text, name);
    const auto root = file.root();
    k8s::registry_logins logins;
    for (const auto& [key, source] : (is_dockercfg ? root : root["auths"]).members()) {
      const auto login = read_login(source);
      const bool is_usable = !login.empty() && source["identitytoken"].line().empty();
      if (is_usable) logins[scope_of(key)].push_back(login);
      if (!is_usable) warnings.push_back(cat(name, ": ", quote(key), " has no user and password, and is left out"));
    }
    const bool has_helpers = root["credsStore"] || root["credHelpers"];
    if (has_helpers) warnings.push_back(cat(name, ": credential helpers are not run; put the logins under auths"));
    if (logins.empty()) warnings.push_back(cat(name, ": it holds no login under auths"));
    return logins;
  });
}

}  // namespace interlink::config
