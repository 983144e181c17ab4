#pragma once

#include "base/time.hpp"
#include "node/capacity.hpp"

/// The Kubernetes Node that stands for the pool.
namespace interlink::node {

struct finding {
  std::optional<bool> holds;  // nothing if it is not known
  std::string reason = "NotChecked";
  std::string message = "not checked yet";
};

struct condition {
  std::string_view type;
  finding last;
  timestamp heartbeat = 0;
  timestamp transition = 0;

  void observe(finding found, timestamp now);
};

struct disk_space {
  std::uint64_t bytes = 0;
  std::uint64_t free_bytes = 0;
  std::uint64_t inodes = 0;  // 0 where the file system sets no limit
  std::uint64_t free_inodes = 0;
};

/// Takes the text of /proc/meminfo.
finding memory_pressure(std::string_view meminfo);
finding disk_pressure(const result<disk_space>& space);
finding out_of_disk(const result<disk_space>& space);

/// Node.InternalIP, else the address that the daemon listens on, else the machine's first that is not loopback.
std::string internal_address(const config::settings& site, const strings& own_addresses);
/// `content` is within no quota yet. Figures that it lacks get defaults.
std::string node_object(const config::settings& site, const report& content, const std::string& address,
                        std::span<const condition> conditions);

}  // namespace interlink::node
