#include "daemon/htcondor/capacity/host.hpp"

#include <sys/statvfs.h>

#include "common/io/files.hpp"
#include "common/io/system.hpp"

namespace interlink::capacity {
namespace {

result<disk_space> measure_disk(const std::string& directory) {
  struct statvfs found{};
  if (statvfs(directory.c_str(), &found) != 0) return io::system_failure("measure", directory);
  return disk_space{.bytes = found.f_blocks * found.f_frsize,
                    .free_bytes = found.f_bavail * found.f_frsize,
                    .inodes = found.f_files,
                    .free_inodes = found.f_favail};
}

}  // namespace

task<host_readings> read_host(std::string data_directory) {
  host_readings readings;
  std::function<void()> read = [&readings, &data_directory] {
    readings.meminfo = io::read_file("/proc/meminfo").value_or("");
    readings.data_disk = measure_disk(data_directory);
    readings.addresses = io::own_addresses();
  };
  co_await io::offload(std::move(read));
  co_return readings;
}

}  // namespace interlink::capacity
