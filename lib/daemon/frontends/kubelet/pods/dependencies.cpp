#include "daemon/frontends/kubelet/pods/dependencies.hpp"

#include "daemon/config/docker_config.hpp"
#include "daemon/k8s_client/watch.hpp"

namespace interlink::kubelet {
namespace {

/// Each object has at most 1 MiB, and a pod may name any number.
constexpr std::size_t max_fetched_bytes = 48 << 20;
/// Each costs a call, for which the starts of other pods wait.
constexpr std::size_t max_objects_of_a_pod = 500;

void add_pull_secret(const std::string& name, const string_map& entries, pull_logins& found) {
  const bool is_dockercfg = !entries.contains(".dockerconfigjson");
  const auto text = entries.find(is_dockercfg ? ".dockercfg" : ".dockerconfigjson");
  const auto subject = "the Secret " + quote(name);
  if (text == entries.end()) return found.errors.push_back(subject + " has no key .dockerconfigjson");
  const auto kind = is_dockercfg ? config::docker_config_kind::dockercfg_secret : config::docker_config_kind::secret;
  const auto logins = config::parse_docker_config(text->second, subject, found.errors, kind);
  if (!logins) return found.errors.push_back(logins.error().message);
  for (const auto& [scope, of_scope] : *logins) std::ranges::copy(of_scope, std::back_inserter(found.logins[scope]));
}

task<result<json::value>> get_dependency(k8s_client::client* api, std::string path, read_sharing sharing) {
  if (sharing.reads == nullptr) return api->get(std::move(path));
  return sharing.reads->get(api, std::move(path), sharing.needed_since);
}

}  // namespace

task<result<std::map<k8s::object_name, string_map>>> fetch_objects(k8s_client::client* api, std::string namespace_name,
                                                                   std::set<k8s::object_name> names,
                                                                   read_sharing sharing) {
  if (names.size() > max_objects_of_a_pod)
    co_return fail(cat("a pod may name at most ", max_objects_of_a_pod, " ConfigMaps and Secrets"), fault::malformed);
  std::map<k8s::object_name, string_map> objects;
  std::size_t bytes = 0;
  for (const auto& wanted : names) {
    const auto* const resource = wanted.is_secret ? "secrets" : "configmaps";
    const auto object =
        co_await get_dependency(api, k8s_client::path_of(namespace_name, resource, wanted.name), sharing);
    if (!object && object.error().kind == fault::not_found) continue;
    auto entries = object.and_then([&](const json::value& document) {
      return try_parse([&] { return k8s::read_entries(field(document, ""), wanted.is_secret); });
    });
    if (!entries) {
      // An object that is past our bounds can be mended, so the pod waits for that too.
      if (object) k8s_client::report_unreadable(resource, field(*object, ""), entries.error().message);
      co_return fail(cat("cannot read the ", wanted.kind(), " ", quote(wanted.name), ": ", entries.error().message),
                     fault::unavailable);
    }
    for (const auto& [key, value] : *entries) bytes += key.size() + value.size();
    if (bytes > max_fetched_bytes) co_return fail("the pod's ConfigMaps and Secrets exceed 48 MiB", fault::malformed);
    objects[wanted] = std::move(*entries);
  }
  co_return objects;
}

task<result<pull_logins>> fetch_pull_logins(k8s_client::client* api, std::string namespace_name, strings secret_names,
                                            read_sharing sharing) {
  std::vector<k8s::object_name> names;
  std::set<k8s::object_name> distinct;
  for (const auto& name : secret_names) {
    if (distinct.insert({true, name}).second) names.push_back({true, name});
  }
  const auto secrets = co_await fetch_objects(api, std::move(namespace_name), std::move(distinct), sharing);
  if (!secrets) co_return std::unexpected(secrets.error());
  pull_logins found;
  for (const auto& each : names) {
    if (secrets->contains(each)) {
      add_pull_secret(each.name, secrets->at(each), found);
    } else {
      found.errors.push_back(cat("there is no Secret ", quote(each.name)));
    }
  }
  co_return found;
}

}  // namespace interlink::kubelet
