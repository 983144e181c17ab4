#include "runner/volumes/shared_folder.hpp"

#include <fcntl.h>
#include <mntent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <memory>

#include "runner/volumes/tree_removal.hpp"

namespace interlink::runner {
namespace {

constexpr const char* folder_contents = "data";

std::string volume_file_of(const plan::shared_folder& folder) { return "volume-" + folder.volume_uid; }

bool is_entry_name(std::string_view name) { return is_word(name, "-_.") && name != "." && name != ".."; }

result<bool> has_entry(const io::file& directory, const std::string& name) {
  struct stat status{};
  if (fstatat(directory.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) return true;
  if (errno == ENOENT) return false;
  return io::system_failure("examine", name);
}

/// What is done through the descriptor is done on the file system that has the marker.
result<io::file> open_marked_root(const plan::shared_folder& folder) {
  if (!is_entry_name(folder.marker)) return fail(quote(folder.marker) + " is not the name of a marker");
  auto root = io::open(folder.root, O_PATH | O_DIRECTORY);
  if (!root) return root;
  const auto is_marked = has_entry(*root, folder.marker);
  if (!is_marked) return std::unexpected(is_marked.error());
  if (!*is_marked) return fail(cat(folder.root, " has no file ", folder.marker));
  return root;
}

result<io::file> open_subdirectory(const io::file& parent, const std::string& name) {
  if (!is_entry_name(name)) return fail(quote(name) + " is not the name of a folder");
  io::file opened(openat(parent.get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!opened) return io::system_failure("open", name);
  return opened;
}

/// One that is there already keeps its mode.
result<> provide_subdirectory(const io::file& parent, const std::string& name, unsigned mode) {
  if (!is_entry_name(name)) return fail(quote(name) + " is not the name of a folder");
  const auto mask = umask(0);
  const bool is_there = mkdirat(parent.get(), name.c_str(), mode) == 0 || errno == EEXIST;
  umask(mask);
  if (!is_there) return io::system_failure("make", name);
  return {};
}

result<> provide_empty_file(const io::file& directory, const std::string& name) {
  if (!is_entry_name(name)) return fail(quote(name) + " is not the name of a file");
  const io::file made(openat(directory.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444));
  const bool is_there = made ? fsync(made.get()) == 0 : errno == EEXIST;
  if (!is_there) return io::system_failure("make", name);
  return {};
}

bool lists_mount_point(const std::string& table_path, const std::string& directory) {
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent(table_path.c_str(), "re"), endmntent);
  if (!table) return false;
  while (const auto* const entry = getmntent(table.get())) {
    if (split(entry->mnt_dir, "/") == split(directory, "/")) return true;
  }
  return false;
}

/// Before there is a marker, this is all that tells the file system from its bare mount point.
result<> check_unmarked_root(const std::string& root) {
  const auto real_root = io::real_path(root);
  if (!real_root) return std::unexpected(real_root.error());
  // First, since it wakes an automounter.
  if (access(cat(*real_root, "/.").c_str(), W_OK) != 0) return io::system_failure("write to", root);
  if (awaits_mount(*real_root, "/etc/fstab", "/proc/self/mounts")) return fail("nothing is mounted at " + root);
  return {};
}

result<> check_shared_root(const plan::shared_folder& folder) {
  if (folder.marker.empty()) return check_unmarked_root(folder.root);
  return open_marked_root(folder).transform([](const io::file& /*root*/) {});
}

/// Anybody who can write a PersistentVolume can put another's folder into it, but cannot choose its UID.
result<> check_that_it_is_the_volumes(const io::file& directory, const plan::shared_folder& folder) {
  const auto has_contents = has_entry(directory, folder_contents);
  if (!has_contents) return std::unexpected(has_contents.error());
  if (!*has_contents) return {};
  const auto was_mounted = has_entry(directory, volume_file_of(folder));
  if (!was_mounted) return std::unexpected(was_mounted.error());
  if (!*was_mounted) return fail(cat("no pod has used ", folder.name, " through this PersistentVolume"));
  return {};
}

}  // namespace

bool awaits_mount(const std::string& directory, const std::string& wanted_table, const std::string& present_table) {
  return lists_mount_point(wanted_table, directory) && !lists_mount_point(present_table, directory);
}

std::string missing_shared_root(const plan::pod_plan& plan) {
  for (const auto& volume : plan.volumes) {
    if (!volume.folder) continue;
    const auto usable = check_shared_root(*volume.folder);
    if (!usable) return cat("the file system of volume ", quote(volume.name), " is missing: ", usable.error().message);
  }
  return {};
}

result<std::string> provide_folder(const plan::shared_folder& folder) {
  const auto root = open_marked_root(folder);
  if (!root) return std::unexpected(root.error());
  // The outer directory keeps other Unix users out, so that the inner one can be open to all of a pod's users.
  const auto directory =
      provide_subdirectory(*root, folder.name, 0700).and_then([&] { return open_subdirectory(*root, folder.name); });
  if (!directory) return std::unexpected(directory.error());
  return provide_empty_file(*directory, volume_file_of(folder))
      .and_then([&] { return provide_subdirectory(*directory, folder_contents, 0777); })
      .and_then([&] { return io::real_path(folder.root); })
      .transform([&](const std::string& real_root) { return cat(real_root, "/", folder.name, "/", folder_contents); });
}

result<> mark_shared_root(const plan::shared_folder& folder) {
  return check_unmarked_root(folder.root)
      .and_then([&] { return io::open(folder.root, O_PATH | O_DIRECTORY); })
      .and_then([&](const io::file& root) { return provide_empty_file(root, folder.marker); });
}

result<> remove_folder(const plan::shared_folder& folder) {
  const auto root = open_marked_root(folder);
  if (!root) return std::unexpected(root.error());
  const auto directory = open_subdirectory(*root, folder.name);
  if (!directory && directory.error().kind == fault::not_found) return {};
  if (!directory) return std::unexpected(directory.error());
  // The contents go first, so that a second try still finds the volume's file beside them.
  return check_that_it_is_the_volumes(*directory, folder)
      .and_then([&] { return remove_untrusted_tree(*directory, folder_contents); })
      .and_then([&] { return remove_untrusted_tree(*root, folder.name); });
}

}  // namespace interlink::runner
