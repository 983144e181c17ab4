#pragma once

#include "common/util/json.hpp"
#include "common/util/shared_text.hpp"

namespace interlink::kubelet {

/// The parts of a container's spec that its status repeats. Each is JSON in one spelling, or empty.
struct repeated_spec {
  shared_text resources;
  shared_text volume_mounts;
  bool operator==(const repeated_spec&) const = default;
};

/// From a container's spec or its status. A part that cannot be read, or has more than 4 KiB, is left empty.
repeated_spec read_repeated_spec(const field& container);
/// A status may not say `IfPossible`. It is `Disabled` until the runner says otherwise.
void resolve_recursive_read_only(repeated_spec& repeated, bool is_enabled);
/// Adds `resources`, `allocatedResources` and `volumeMounts`.
void write_repeated_spec(const repeated_spec& repeated, json::object& container_status);

}  // namespace interlink::kubelet
