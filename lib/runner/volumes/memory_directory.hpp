#pragma once

#include "common/io/files.hpp"
#include "common/plan/plan.hpp"

namespace interlink::runner {

inline constexpr const char* machine_tmpfs = "/dev/shm";

/// A private directory on one of the machine's tmpfs, for the Secrets and tokens of a pod that cannot mount its own.
/// It goes with the object. The object holds a lock on it, so one that a killed runner has left can be told apart.
class memory_directory {
 public:
  /// Fails if `parent` is no tmpfs.
  static result<memory_directory> make(const std::string& parent = machine_tmpfs);
  /// Removes this user's directories whose runners have gone.
  static void remove_abandoned(const std::string& parent = machine_tmpfs);

  memory_directory(memory_directory&&) noexcept = default;
  memory_directory& operator=(memory_directory&& other) noexcept;
  ~memory_directory();

  [[nodiscard]] const std::string& path() const { return path_; }
  /// False for a volume with executable files, if the tmpfs is mounted noexec.
  [[nodiscard]] bool can_hold(const plan::volume& volume) const;

 private:
  memory_directory(std::string path, io::file lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  std::string path_;
  io::file lock_;  // closed once the object has been moved from
};

}  // namespace interlink::runner
