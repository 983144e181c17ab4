#pragma once

#include "common/util/result.hpp"
#include "common/util/text.hpp"

namespace interlink::capacity {

/// This machine's hardware as `Name = "value"` lines for STARTD_CRON. What it lacks is an empty string, so that the
/// startd forgets a device that was taken out. `storage_classes` are listed beside those of the local disks.
/// It blocks on files, so it is for the `inventory discover` command and not for the daemon's loop.
result<std::string> discover(const std::string& sysfs, const strings& storage_classes);

}  // namespace interlink::capacity
