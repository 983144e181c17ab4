#pragma once

#include <cstdint>
#include <optional>

#include "common/util/result.hpp"

namespace interlink::store {

/// A file system's size and free space.
struct disk_usage {
  std::uint64_t free_bytes = 0;
  std::uint64_t size_bytes = 0;
};

/// Nothing if the disk does not tell. It blocks.
std::optional<disk_usage> usage_of_disk(const std::string& directory);

/// A file that takes up room, so that a disk which others have filled can be given some back for the pods that run.
/// Its calls block, and are for one thread at a time.
class reserve {
 public:
  explicit reserve(std::string directory) : directory_(std::move(directory)) {}

  /// Gives the room back if the disk is nearly full, and takes it again once there is twice as much.
  void adjust();
  /// For a write that has failed. A quota does not show in the disk's free room.
  void give_back();
  /// Fails, naming the disk, while the room is given back.
  [[nodiscard]] result<> status() const;

 private:
  std::string directory_;
  bool is_held_ = false;
  std::string error_message_;
};

}  // namespace interlink::store
