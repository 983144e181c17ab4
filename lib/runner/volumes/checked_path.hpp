#pragma once

#include "common/io/files.hpp"

/// Paths in directories that containers can write to. Any of them may swap a directory for a link at any moment, so a
/// path is checked once, and what it led to is then held by a descriptor.
namespace interlink::runner {

/// Resolves `path`, of which only a leading part need exist. Fails with `fault::forbidden` if there are `roots` and its
/// links lead to below none of them.
result<std::string> confined(const std::string& path, const strings& roots);
/// The same for a path below `root`, which has been resolved already and is not looked up again.
result<std::string> confined_below(const std::string& root, std::string_view sub_path);

enum class if_missing : std::uint8_t { fail, make_directory, make_file };

/// Opens a resolved path with O_PATH. It fails if a part of it has become a link since, and makes nothing behind one.
/// The directories that it makes get exactly `directory_mode`.
result<io::file> open_resolved(const std::string& path, if_missing missing, unsigned directory_mode = 0755);
/// A path by which this process reaches what the descriptor holds.
std::string path_through(const io::file& held);

/// A bind mount of what a descriptor holds, at a path that no container can change. The runtime mounts only by name, so
/// it is given this one. It lasts as long as the object.
class pinned_mount {
 public:
  /// Only for a process in the pod's own mount namespace: HTCondor would empty the mount along with the job's
  /// directory.
  static result<pinned_mount> make(const io::file& source, const std::string& job_directory);

  pinned_mount(pinned_mount&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  pinned_mount& operator=(pinned_mount&&) = delete;
  ~pinned_mount();

  [[nodiscard]] const std::string& path() const { return path_; }
  /// Write-protects it with all mounts below it, and keeps later ones out. False before Linux 5.12.
  [[nodiscard]] bool make_recursively_read_only() const;

 private:
  explicit pinned_mount(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace interlink::runner
