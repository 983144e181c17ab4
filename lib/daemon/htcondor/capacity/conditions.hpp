#pragma once

#include "common/util/result.hpp"
#include "common/util/time.hpp"

/// The Node's conditions, and the rules that judge them from measurements. No IO.
namespace interlink::capacity {

/// The result of one check: a condition's status, reason and message.
struct check_result {
  std::optional<bool> holds;  // nothing if it is not known
  std::string reason = "NotChecked";
  std::string message = "not checked yet";
};

/// A Kubernetes NodeCondition.
struct condition {
  std::string_view type;
  check_result last;
  timestamp heartbeat = 0;   // when it was last checked; 0 if never
  timestamp transition = 0;  // when its status last changed

  void update(check_result found, timestamp now);
};

/// The file system of the data directory.
struct disk_space {
  std::uint64_t bytes = 0;
  std::uint64_t free_bytes = 0;
  std::uint64_t inodes = 0;  // 0 where the file system sets no limit
  std::uint64_t free_inodes = 0;
};

/// Takes the text of /proc/meminfo.
check_result memory_pressure(std::string_view meminfo);
check_result disk_pressure(const result<disk_space>& space);
check_result out_of_disk(const result<disk_space>& space);

}  // namespace interlink::capacity
