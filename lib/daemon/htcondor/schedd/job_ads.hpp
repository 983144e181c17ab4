#pragma once

#include "daemon/htcondor/schedd/connection.hpp"
#include "daemon/htcondor/tools/ads.hpp"

/// From HTCondor's ads to `jobs::job_ad`.
namespace interlink::schedd {

/// The reason that the schedd gives when it removes the jobs of a spooled submit that broke off.
inline constexpr std::string_view staging_removal = "Staging of job files failed";

/// The attributes that `read_job` needs.
strings job_attributes();
listed_job read_job(const condor::ad& ad, std::string_view instance);

}  // namespace interlink::schedd
