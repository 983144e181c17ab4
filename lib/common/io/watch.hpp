#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "common/util/result.hpp"

namespace interlink::os {

/// From now on, calls `on_change` with the name of each file that is written in `folder`.
/// An empty name means that the kernel lost track, and any file may have changed.
result<> watch_folder(const std::string& folder, std::function<void(std::string_view)> on_change);

}  // namespace interlink::os
