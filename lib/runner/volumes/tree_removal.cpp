#include "runner/volumes/tree_removal.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <memory>

#include "runner/volumes/checked_path.hpp"

namespace interlink::runner {
namespace {

/// A directory with more subdirectories than this is read several times.
constexpr std::size_t max_pending_subdirectories = 256;

/// Tells a bind mount from its surroundings too, which st_dev does not.
result<std::string> mount_id_of(const io::file& held) {
  const auto info = io::read_file(cat("/proc/self/fdinfo/", held.get()));
  if (!info) return std::unexpected(info.error());
  for (const auto& line : split(*info, "\n")) {
    if (line.starts_with("mnt_id:")) return line;
  }
  return fail("the kernel does not say on which mount a directory lies");
}

/// Walks down by descriptors and up by "..", and checks each time that it has come back to where it was.
class tree_remover {
 public:
  explicit tree_remover(std::string mount_id) : mount_id_(std::move(mount_id)) {}
  tree_remover(const tree_remover&) = delete;
  tree_remover& operator=(const tree_remover&) = delete;
  ~tree_remover() { setfsuid(geteuid()); }

  result<> remove(const io::file& parent, const std::string& name) {
    struct stat status{};
    here_ = io::file(openat(parent.get(), ".", O_PATH | O_CLOEXEC));
    if (!here_ || fstat(here_.get(), &status) != 0) return io::system_failure("open", "the directory of " + name);
    levels_.push_back({.device = status.st_dev, .inode = status.st_ino, .user = geteuid()});

    auto done = unlink_or_postpone(name);
    while (done && (levels_.size() > 1 || !levels_.back().pending.empty())) done = step();
    return done;
  }

 private:
  struct level {
    std::string name;
    dev_t device = 0;
    ino_t inode = 0;
    uid_t user = 0;   // as whom to work in it
    strings pending;  // subdirectories
  };

  result<> step() {
    if (!levels_.back().pending.empty()) return descend();
    const auto found_any = unlink_files();
    if (!found_any) return std::unexpected(found_any.error());
    if (*found_any) return {};
    return ascend();
  }

  result<> unlink_or_postpone(const std::string& name) {
    if (unlinkat(here_.get(), name.c_str(), 0) == 0 || errno == ENOENT) return {};
    if (errno != EISDIR) return io::system_failure("remove", quote(name));
    levels_.back().pending.push_back(name);
    return {};
  }

  /// False if the directory was empty.
  result<bool> unlink_files() {
    io::file opened(openat(here_.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(opened ? fdopendir(opened.get()) : nullptr, closedir);
    if (!listing) return io::system_failure("list", quote(levels_.back().name));
    opened.release();

    bool found_any = false;
    while (levels_.back().pending.size() < max_pending_subdirectories) {
      errno = 0;
      const dirent* const entry = readdir(listing.get());
      if (entry == nullptr && errno != 0) return io::system_failure("list", quote(levels_.back().name));
      if (entry == nullptr) break;
      const std::string name = entry->d_name;
      if (name == "." || name == "..") continue;
      found_any = true;
      if (const auto done = unlink_or_postpone(name); !done) return std::unexpected(done.error());
    }
    return found_any;
  }

  result<> descend() {
    const auto name = std::move(levels_.back().pending.back());
    levels_.back().pending.pop_back();
    io::file below(openat(here_.get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!below && errno == ENOENT) return {};
    struct stat status{};
    if (!below || fstat(below.get(), &status) != 0) return io::system_failure("open", quote(name));

    setfsuid(geteuid());
    const auto mount_id = mount_id_of(below);
    if (!mount_id) return std::unexpected(mount_id.error());
    if (*mount_id != mount_id_) return fail(quote(name) + " is a mount point");

    setfsuid(status.st_uid);
    const bool is_owner = chmod(path_through(below).c_str(), status.st_mode | S_IRWXU) == 0;
    const auto user = is_owner ? status.st_uid : geteuid();
    setfsuid(user);
    levels_.push_back({.name = name, .device = status.st_dev, .inode = status.st_ino, .user = user});
    here_ = std::move(below);
    return {};
  }

  /// Leaves an empty directory, and removes it.
  result<> ascend() {
    const auto name = std::move(levels_.back().name);
    levels_.pop_back();
    const auto& expected = levels_.back();
    io::file above(openat(here_.get(), "..", O_PATH | O_DIRECTORY | O_CLOEXEC));
    struct stat status{};
    if (!above || fstat(above.get(), &status) != 0) return io::system_failure("leave", quote(name));
    const bool is_back = status.st_dev == expected.device && status.st_ino == expected.inode;
    if (!is_back) return fail(quote(name) + " was moved during its removal");

    here_ = std::move(above);
    setfsuid(expected.user);
    if (unlinkat(here_.get(), name.c_str(), AT_REMOVEDIR) == 0 || errno == ENOENT) return {};
    return io::system_failure("remove", quote(name));
  }

  std::string mount_id_;
  io::file here_;              // the last of `levels_`
  std::vector<level> levels_;  // the first is the parent, of which only one entry goes
};

}  // namespace

result<> remove_untrusted_tree(const io::file& parent, const std::string& name) {
  return mount_id_of(parent).and_then(
      [&](const std::string& mount_id) { return tree_remover(mount_id).remove(parent, name); });
}

}  // namespace interlink::runner
