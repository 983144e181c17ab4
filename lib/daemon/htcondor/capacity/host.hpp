#pragma once

#include "common/io/loop.hpp"
#include "common/util/text.hpp"
#include "daemon/htcondor/capacity/conditions.hpp"

namespace interlink::capacity {

/// What is read from the daemon's own host.
struct host_readings {
  std::string meminfo;
  result<disk_space> data_disk;
  strings addresses;
};

/// Each of the reads can block, so none is made on the loop.
task<host_readings> read_host(std::string data_directory);

}  // namespace interlink::capacity
