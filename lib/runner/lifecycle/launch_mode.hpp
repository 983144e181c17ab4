#pragma once

#include <optional>

#include "common/util/text.hpp"

/// The ways to start a container. Not every execute machine allows the better ones, and only a launch can tell.
namespace interlink::lifecycle {

/// The container's writable layer, best first.
enum class layer : std::uint8_t {
  own,     // an overlay that the shim mounts
  disk,    // the runtime's overlay on the job's disk
  memory,  // the runtime's --writable-tmpfs
  none,
};

/// One way to start a container.
struct launch_mode {
  layer writable = layer::own;
  bool pid_namespace = true;
  bool operator==(const launch_mode&) const = default;
};

/// The modes to try, best first. Those before `known_to_work` have failed for this image already, and are left out.
std::vector<launch_mode> launch_modes(bool has_namespaces, bool read_only_root,
                                      std::optional<launch_mode> known_to_work = {});
/// What a container has to do without in that mode.
strings notices_for(launch_mode mode, bool read_only_root);

}  // namespace interlink::lifecycle
