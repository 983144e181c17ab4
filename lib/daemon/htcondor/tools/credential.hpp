#pragma once

#include "common/util/time.hpp"
#include "daemon/config/settings.hpp"

namespace interlink::condor {

/// The lines of a file that are JSON Web Tokens, without a byte order mark or white space.
strings tokens_in(std::string_view content);

/// Whether Kubernetes has issued the token for a pod, whose kubelet then replaces it in time.
bool is_bound_to_a_pod(std::string_view token);

/// When the first certificate of PEM text ends, or else the last of a file's tokens, in seconds since 1970.
/// Nothing if it has no end, or none that can be read.
std::optional<std::int64_t> expiry_of(const std::string& content);

/// Names the credential file that is missing, has no token where it must, or whose certificate or tokens have all
/// expired by `now`. It blocks.
std::optional<std::string> check_credential(const config::htcondor_settings& settings, timestamp now);

}  // namespace interlink::condor
