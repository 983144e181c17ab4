#pragma once

#include "common/io/connection.hpp"
#include "common/plan/plan.hpp"

namespace interlink::runner {

/// Calls the daemon. `fault::rejected` means that it was reached, and knows no such pod or secret.
task<result<std::shared_ptr<io::connection>>> dial(plan::link_target target, std::uint32_t attempt,
                                                   std::string_view protocol);

}  // namespace interlink::runner
