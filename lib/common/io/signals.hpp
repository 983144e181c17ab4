#pragma once

#include <functional>

#include "common/util/callback_list.hpp"

namespace interlink::io {

/// Calls `handler` on the loop each time the signal arrives, for as long as the subscription is kept.
/// The signal stays caught afterwards, so that one which arrives while the process is exiting does not kill it.
[[nodiscard]] subscription subscribe_to_signal(int number, std::function<void()> handler);

}  // namespace interlink::io
