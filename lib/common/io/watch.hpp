#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "common/io/task_group.hpp"
#include "common/util/result.hpp"

namespace interlink::io {

/// Until `tasks` is cancelled, calls `on_change` with the name of each file that is written in `directory`.
/// An empty name means that the kernel lost track, and any file may have changed.
result<> watch_directory(task_group& tasks, const std::string& directory,
                         std::function<void(std::string_view)> on_change);

}  // namespace interlink::io
