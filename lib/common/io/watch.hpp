#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "common/util/result.hpp"

namespace interlink::io {

/// From now on, calls `on_change` with the name of each file that is written in `directory`.
/// An empty name means that the kernel lost track, and any file may have changed.
result<> watch_directory(const std::string& directory, std::function<void(std::string_view)> on_change);

}  // namespace interlink::io
