#include "common/k8s/pod_types.hpp"

#include <algorithm>

namespace interlink::k8s {

std::optional<std::string> contained_path(std::string_view path) {
  if (path.starts_with('/') || path.size() > 4096 || has_control_characters(path)) return std::nullopt;
  auto parts = split(path, "/");
  std::erase(parts, ".");
  if (std::ranges::find(parts, "..") != parts.end()) return std::nullopt;
  return join(parts, "/");
}

}  // namespace interlink::k8s
