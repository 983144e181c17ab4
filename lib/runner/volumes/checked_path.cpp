#include "runner/volumes/checked_path.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>

#include "common/io/system.hpp"
#include "common/plan/plan.hpp"

namespace interlink::runner {
namespace {

/// It lies apart from `job::work_path`, parts of which the runner removes with all that is below them.
constexpr std::string_view pins_directory = "/.interlink-mounts/";

std::unexpected<error> leads_out(const std::string& path) {
  return fail(path + " leads out of the directories that the pod may use", fault::forbidden);
}

result<std::string> resolve_links(const std::string& path) {
  auto existing = path;
  struct stat status{};
  while (lstat(existing.c_str(), &status) != 0 && existing != "/") existing = io::parent_of(existing);
  return io::real_path(existing).transform(
      [&](const std::string& real) { return io::absolute(real + "/" + path.substr(existing.size())); });
}

/// A link is opened itself. Without O_DIRECTORY, an automounter's directory would stay unmounted.
io::file open_entry(const io::file& directory, const std::string& name) {
  constexpr int flags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
  io::file entry(openat(directory.get(), name.c_str(), flags | O_DIRECTORY));
  if (entry || errno != ENOTDIR) return entry;
  return io::file(openat(directory.get(), name.c_str(), flags));
}

/// Another container may have been quicker, which is as good.
bool make_entry(const io::file& directory, const std::string& name, if_missing kind, unsigned directory_mode) {
  if (kind == if_missing::make_file)
    return mknodat(directory.get(), name.c_str(), S_IFREG | 0644, 0) == 0 || errno == EEXIST;
  if (mkdirat(directory.get(), name.c_str(), 0755) != 0) return errno == EEXIST;
  // By a descriptor, since the name may have become a link.
  const io::file made(openat(directory.get(), name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status{};
  if (made && fstat(made.get(), &status) == 0) fchmod(made.get(), directory_mode | (status.st_mode & S_ISGID));
  return true;
}

}  // namespace

result<std::string> confined(const std::string& path, const strings& roots) {
  auto resolved = resolve_links(path);
  if (!resolved || roots.empty()) return resolved;
  strings real_roots;
  for (const auto& root : roots) real_roots.push_back(io::real_path(root).value_or(root));
  if (!plan::lies_below(*resolved, real_roots)) return leads_out(path);
  return resolved;
}

result<std::string> confined_below(const std::string& root, std::string_view sub_path) {
  const auto path = cat(root, "/", sub_path);
  auto resolved = resolve_links(path);
  if (resolved && !plan::lies_below(*resolved, {root})) return leads_out(path);
  return resolved;
}

result<io::file> open_resolved(const std::string& path, if_missing missing, unsigned directory_mode) {
  auto reached = io::open("/", O_PATH);
  const auto names = split(path, "/");
  for (const auto& name : names) {
    if (!reached) break;
    auto next = open_entry(*reached, name);
    if (!next && errno == ENOENT && missing != if_missing::fail) {
      const bool is_last = &name == &names.back();
      if (!make_entry(*reached, name, is_last ? missing : if_missing::make_directory, directory_mode))
        return io::system_failure("make", path);
      next = open_entry(*reached, name);
    }
    struct stat status{};
    if (!next || fstat(next.get(), &status) != 0) return io::system_failure("open", path);
    if (S_ISLNK(status.st_mode)) return fail(path + " was changed while it was being checked", fault::forbidden);
    reached = std::move(next);
  }
  return reached;
}

std::string path_through(const io::file& held) { return cat("/proc/self/fd/", held.get()); }

result<pinned_mount> pinned_mount::make(const io::file& source, const std::string& job_directory) {
  const auto from = path_through(source);
  pinned_mount pin(cat(job_directory, pins_directory, io::random_hex(16)));
  auto point = io::make_directories(io::parent_of(pin.path_));
  if (point) point = io::is_directory(from) ? io::make_directories(pin.path_) : io::write_file(pin.path_, "");
  if (!point) return std::unexpected(point.error());
  if (mount(from.c_str(), pin.path_.c_str(), nullptr, MS_BIND | MS_REC, nullptr) != 0)
    return io::system_failure("mount", pin.path_);
  return pin;
}

bool pinned_mount::make_recursively_read_only() const {
  const mount_attr change{.attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
  return syscall(SYS_mount_setattr, AT_FDCWD, path_.c_str(), AT_RECURSIVE, &change, sizeof change) == 0;
}

pinned_mount::~pinned_mount() {
  if (path_.empty()) return;
  umount2(path_.c_str(), MNT_DETACH);
  // Never a recursive removal: if the mount is still there, these are the user's files.
  (void)std::remove(path_.c_str());
}

}  // namespace interlink::runner
