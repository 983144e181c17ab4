#include "runner/lifecycle/launch_mode.hpp"

#include <algorithm>

namespace interlink::lifecycle {

std::vector<launch_mode> launch_modes(bool has_namespaces, bool read_only_root,
                                      std::optional<launch_mode> known_to_work) {
  std::vector<launch_mode> modes;
  for (const bool pid_namespace : {true, false}) {
    if (has_namespaces) modes.push_back({layer::own, pid_namespace});
    if (!read_only_root) modes.insert(modes.end(), {{layer::disk, pid_namespace}, {layer::memory, pid_namespace}});
    modes.push_back({layer::none, pid_namespace});
  }
  const auto first = std::find(modes.begin(), modes.end(), known_to_work);
  if (first != modes.end()) modes.erase(modes.begin(), first);
  return modes;
}

strings notices_for(launch_mode mode, bool read_only_root) {
  strings notices;
  if (!mode.pid_namespace) notices.emplace_back("containers see the machine's processes, for want of a PID namespace");
  if (mode.writable == layer::disk)
    notices.emplace_back("the writable layer is the runtime's, in which renaming or replacing a directory may fail");
  if (mode.writable == layer::memory)
    notices.emplace_back("the writable layer is the runtime's small one in memory, for want of an overlay on the disk");
  if (mode.writable == layer::none && !read_only_root)
    notices.emplace_back("only /tmp, /var/tmp and the volumes are writable, for want of an overlay");
  return notices;
}

}  // namespace interlink::lifecycle
