#include "common/k8s/pod_types.hpp"

#include <algorithm>

namespace interlink::k8s {

bool restart_rule::matches(int exit_code) const { return std::ranges::contains(exit_codes, exit_code) != is_negated; }

std::string file_variable::mark() const {
  return cat("interlink-file-variable-", to_hex(stable_hash(join(strings{name, volume, path, key}, "\n"))), "-");
}

std::optional<std::string> contained_path(std::string_view path) {
  if (path.starts_with('/') || path.size() > 4096 || has_control_characters(path)) return std::nullopt;
  auto parts = split(path, "/");
  std::erase(parts, ".");
  if (std::ranges::find(parts, "..") != parts.end()) return std::nullopt;
  return join(parts, "/");
}

}  // namespace interlink::k8s
