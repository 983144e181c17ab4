#pragma once

#include <string_view>

/// What the HTTP request that opens a link says, beside WebSocket's own headers.
namespace interlink::link {

/// The headers by which a runner says who it is. Its secret is the bearer token.
inline constexpr std::string_view pod_header = "interlink-pod";
inline constexpr std::string_view attempt_header = "interlink-attempt";
/// Begins the daemon's answer to a caller that it does not know.
inline constexpr std::string_view unknown_caller = "this is the link of interlink-htcondor";

}  // namespace interlink::link
