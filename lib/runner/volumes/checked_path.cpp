#include "runner/volumes/checked_path.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <cstdio>

#include "common/io/system.hpp"
#include "common/plan/plan.hpp"

namespace interlink::runner {
namespace {

/// It lies apart from `job::work`, parts of which the runner removes with all that is below them.
constexpr std::string_view pins_folder = "/.interlink-mounts/";

std::unexpected<error> leads_out(const std::string& path) {
  return fail(path + " leads out of the folders that the pod may use", fault::forbidden);
}

result<std::string> resolve_links(const std::string& path) {
  auto existing = path;
  struct stat status{};
  while (lstat(existing.c_str(), &status) != 0 && existing != "/") existing = os::parent_of(existing);
  return os::real_path(existing).transform(
      [&](const std::string& real) { return os::absolute(real + "/" + path.substr(existing.size())); });
}

/// A link is opened itself. Without O_DIRECTORY, an automounter's folder would stay unmounted.
os::file open_entry(const os::file& folder, const std::string& name) {
  constexpr int flags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
  os::file entry(openat(folder.get(), name.c_str(), flags | O_DIRECTORY));
  if (entry || errno != ENOTDIR) return entry;
  return os::file(openat(folder.get(), name.c_str(), flags));
}

/// Another container may have been quicker, which is as good.
bool make_entry(const os::file& folder, const std::string& name, if_missing kind) {
  const int made = kind == if_missing::make_file ? mknodat(folder.get(), name.c_str(), S_IFREG | 0644, 0)
                                                 : mkdirat(folder.get(), name.c_str(), 0755);
  return made == 0 || errno == EEXIST;
}

}  // namespace

result<std::string> confined(const std::string& path, const strings& roots) {
  auto resolved = resolve_links(path);
  if (!resolved || roots.empty()) return resolved;
  strings real_roots;
  for (const auto& root : roots) real_roots.push_back(os::real_path(root).value_or(root));
  if (!plan::lies_below(*resolved, real_roots)) return leads_out(path);
  return resolved;
}

result<std::string> confined_below(const std::string& root, std::string_view sub_path) {
  const auto path = cat(root, "/", sub_path);
  auto resolved = resolve_links(path);
  if (resolved && !plan::lies_below(*resolved, {root})) return leads_out(path);
  return resolved;
}

result<os::file> open_resolved(const std::string& path, if_missing missing) {
  auto reached = os::open("/", O_PATH);
  const auto names = split(path, "/");
  for (const auto& name : names) {
    if (!reached) break;
    auto next = open_entry(*reached, name);
    if (!next && errno == ENOENT && missing != if_missing::fail) {
      const bool is_last = &name == &names.back();
      if (!make_entry(*reached, name, is_last ? missing : if_missing::make_folder))
        return os::system_failure("make", path);
      next = open_entry(*reached, name);
    }
    struct stat status{};
    if (!next || fstat(next.get(), &status) != 0) return os::system_failure("open", path);
    if (S_ISLNK(status.st_mode)) return fail(path + " was changed while it was being checked", fault::forbidden);
    reached = std::move(next);
  }
  return reached;
}

std::string path_through(const os::file& held) { return cat("/proc/self/fd/", held.get()); }

result<pinned_mount> pinned_mount::make(const os::file& source, const std::string& job_folder) {
  const auto from = path_through(source);
  pinned_mount pin(cat(job_folder, pins_folder, os::random_hex(16)));
  auto point = os::make_folders(os::parent_of(pin.path_));
  if (point) point = os::is_folder(from) ? os::make_folders(pin.path_) : os::write_file(pin.path_, "");
  if (!point) return std::unexpected(point.error());
  if (mount(from.c_str(), pin.path_.c_str(), nullptr, MS_BIND | MS_REC, nullptr) != 0)
    return os::system_failure("mount", pin.path_);
  return pin;
}

pinned_mount::~pinned_mount() {
  if (path_.empty()) return;
  umount2(path_.c_str(), MNT_DETACH);
  // Never a recursive removal: if the mount is still there, these are the user's files.
  (void)std::remove(path_.c_str());
}

}  // namespace interlink::runner
