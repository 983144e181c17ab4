#include "runner/volumes/memory_directory.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>

#include "common/io/system.hpp"

namespace interlink::runner {
namespace {

constexpr std::string_view memory_directory_prefix = "interlink-volumes-";

/// Closed unless `path` is a directory of this user's that nobody else has locked.
io::file lock_own_directory(const std::string& path) {
  auto directory = io::open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW).value_or(io::file());
  struct stat status{};
  const bool is_own = directory && fstat(directory.get(), &status) == 0 && status.st_uid == geteuid();
  if (!is_own || flock(directory.get(), LOCK_EX | LOCK_NB) != 0) return {};
  return directory;
}

}  // namespace

result<memory_directory> memory_directory::make(const std::string& parent) {
  struct statfs status{};
  if (statfs(parent.c_str(), &status) != 0 || status.f_type != TMPFS_MAGIC)
    return fail(parent + " is no file system in memory");

  // It gets its name only when it is locked, or another runner could take it for abandoned.
  const auto name = cat(memory_directory_prefix, io::random_hex(24));
  const auto draft = cat(parent, "/.", name);
  const auto path = cat(parent, "/", name);
  if (mkdir(draft.c_str(), 0700) != 0) return io::system_failure("make a directory in", parent);
  auto lock = lock_own_directory(draft);
  if (lock && rename(draft.c_str(), path.c_str()) == 0) return memory_directory(path, std::move(lock));
  auto failure = io::system_failure("lock a directory in", parent);
  rmdir(draft.c_str());
  return failure;
}

void memory_directory::remove_abandoned(const std::string& parent) {
  for (const auto& name : io::list_directory(parent)) {
    if (!name.starts_with(memory_directory_prefix)) continue;
    const auto path = cat(parent, "/", name);
    if (const auto lock = lock_own_directory(path)) (void)io::remove_tree(path);
  }
}

memory_directory& memory_directory::operator=(memory_directory&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(lock_, other.lock_);
  return *this;
}

memory_directory::~memory_directory() {
  if (lock_) (void)io::remove_tree(path_);
}

bool memory_directory::can_hold(const plan::volume& volume) const {
  struct statvfs status{};
  const bool allows_execution = fstatvfs(lock_.get(), &status) == 0 && (status.f_flag & ST_NOEXEC) == 0;
  const auto is_executable = [](const plan::file& each) { return (each.mode & 0111U) != 0; };
  return allows_execution || std::ranges::none_of(volume.files, is_executable);
}

}  // namespace interlink::runner
