#pragma once

#include "common/io/connection.hpp"
#include "common/plan/plan.hpp"

namespace interlink::link {

/// The headers by which a runner says who it is. Its secret is the bearer token.
inline constexpr std::string_view pod_header = "interlink-pod";
inline constexpr std::string_view attempt_header = "interlink-attempt";
/// Begins the daemon's answer to a caller that it does not know.
inline constexpr std::string_view unknown_caller = "this is the link of interlink-htcondor";

/// Calls the daemon. `fault::refused` means that it was reached, and knows no such pod or secret.
task<result<std::shared_ptr<os::channel>>> dial(plan::link_target target, std::uint32_t attempt);

}  // namespace interlink::link
