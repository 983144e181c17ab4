#include "common/k8s/image_name.hpp"

#include <algorithm>

namespace interlink::k8s {
namespace {

constexpr std::string_view docker_hub = "docker.io";
/// Each goes into the plan, and may cost a try of the pull.
constexpr std::size_t max_logins_of_an_image = 16;

std::string canonical_registry(std::string_view registry) {
  const auto name = lowercase(registry);
  return name == "index.docker.io" || name == "registry-1.docker.io" ? std::string(docker_hub) : name;
}

/// Docker's rule for telling a registry from the first directory of a repository.
bool names_a_registry(std::string_view part) { return part.contains('.') || part.contains(':') || part == "localhost"; }

bool is_repository(std::string_view text) {
  const auto is_part = [](std::string_view part) { return is_word(part, "._-") && is_word(part.substr(0, 1), ""); };
  const auto parts = split(text, "/");
  return !parts.empty() && join(parts, "/") == lowercase(text) && lowercase(text) == text &&
         std::ranges::all_of(parts, is_part);
}

bool matches_label(std::string_view pattern, std::string_view label) {
  if (!pattern.contains('*')) return pattern == label;
  const auto start = take_until(pattern, '*');
  if (!label.starts_with(start)) return false;
  label.remove_prefix(start.size());
  while (pattern.contains('*')) {
    const auto middle = take_until(pattern, '*');
    const auto at = label.find(middle);
    if (at == std::string_view::npos) return false;
    label.remove_prefix(at + middle.size());
  }
  return label.ends_with(pattern);
}

/// Both are HOST[:PORT].
bool matches_registry(std::string_view pattern, std::string_view registry) {
  const auto pattern_labels = split(take_until(pattern, ':'), ".");
  const auto labels = split(take_until(registry, ':'), ".");
  const bool has_same_port = pattern == registry;
  return has_same_port && std::ranges::equal(pattern_labels, labels, matches_label);
}

bool scope_covers(std::string_view scope, const image_name& name) {
  const auto registry = take_until(scope, '/');
  return matches_registry(registry, name.registry) && (name.repository + "/").starts_with(scope);
}

}  // namespace

bool is_digest(std::string_view text) {
  constexpr std::string_view algorithm = "sha256:";
  return text.starts_with(algorithm) && text.size() == algorithm.size() + 64 &&
         text.find_first_not_of("0123456789abcdef", algorithm.size()) == std::string_view::npos;
}

std::optional<image_name> image_name::parse(std::string_view text) {
  const bool has_digest = text.contains('@');
  auto rest = take_until(text, '@');
  image_name name{.registry = std::string(docker_hub), .digest = std::string(text)};
  if (has_digest && !is_digest(name.digest)) return std::nullopt;

  if (rest.contains('/') && names_a_registry(rest.substr(0, rest.find('/'))))
    name.registry = canonical_registry(take_until(rest, '/'));
  const bool has_tag = rest.contains(':');
  name.repository = take_until(rest, ':');
  name.tag = has_tag ? rest : "latest";
  const bool tag_is_valid = is_word(name.tag, "._-") && is_word(name.tag.substr(0, 1), "_");
  if (!is_word(name.registry, ".-:[]") || !is_repository(name.repository) || !tag_is_valid) return std::nullopt;

  if (name.registry == docker_hub && !name.repository.contains('/')) name.repository.insert(0, "library/");
  return name;
}

std::string image_name::text() const {
  return cat(registry, "/", repository, digest.empty() ? ":" + tag : "@" + digest);
}

std::string login_scope(std::string_view key) {
  const auto scheme_end = key.find("://");
  const bool is_url = scheme_end != std::string_view::npos;
  if (is_url) key.remove_prefix(scheme_end + 3);
  auto scope = canonical_registry(take_until(key, '/'));
  // A URL's path, as in https://index.docker.io/v1/, is the API's and names no repository.
  if (is_url) return scope;
  const auto parts = split(key, "/");
  return parts.empty() ? scope : cat(scope, "/", join(parts, "/"), "/");
}

std::string kubelet_login_scope(std::string_view key) {
  if (key.starts_with("https://") || key.starts_with("http://")) key.remove_prefix(key.find("://") + 3);
  const auto registry = canonical_registry(take_until(key, '/'));
  const bool names_the_api = key == "v1" || key == "v2" || key.starts_with("v1/") || key.starts_with("v2/");
  if (names_the_api) take_until(key, '/');
  return key.empty() ? registry : cat(registry, "/", key);
}

strings logins_for(const image_name& name, const registry_logins& logins) {
  strings found;
  for (const auto& [scope, of_scope] : logins) {
    if (!scope_covers(scope, name)) continue;
    for (const auto& login : of_scope) {
      if (found.size() == max_logins_of_an_image) return found;
      if (!std::ranges::contains(found, login)) found.push_back(login);
    }
  }
  return found;
}

}  // namespace interlink::k8s
