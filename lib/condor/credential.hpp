#pragma once

#include "base/time.hpp"
#include "settings/settings.hpp"

namespace interlink::condor {

/// Names the credential file that is missing, or whose certificate or tokens have all expired by `now`.
std::optional<std::string> check_credential(const config::htcondor_settings& given, timestamp now);

}  // namespace interlink::condor
