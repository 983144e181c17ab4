#pragma once

#include "common/util/time.hpp"
#include "daemon/config/settings.hpp"

namespace interlink::condor {

/// Names the credential file that is missing, or whose certificate or tokens have all expired by `now`.
std::optional<std::string> check_credential(const config::htcondor_settings& settings, timestamp now);

}  // namespace interlink::condor
