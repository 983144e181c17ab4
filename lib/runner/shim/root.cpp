#include "runner/shim/root.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "common/io/files.hpp"

namespace interlink::shim {
namespace {

constexpr const char* old_root = "/.interlink-old";

/// mountinfo writes a space, a tab, a line end and a backslash in octal.
std::string unescaped(std::string_view path) {
  std::string text(take_until(path, '\\'));
  while (path.size() >= 3) {
    text += static_cast<char>(to_number<unsigned char>(path.substr(0, 3), 8).value_or('?'));
    path.remove_prefix(3);
    text += take_until(path, '\\');
  }
  return text;
}

bool is_same_file(const std::string& one, const std::string& other) {
  struct stat first{};
  struct stat second{};
  return lstat(one.c_str(), &first) == 0 && lstat(other.c_str(), &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

/// The runtime binds copies of these from its own memory, where it also keeps /dev. useradd could not replace them.
bool is_copy_of_accounts(const std::string& point) {
  struct stat copy{};
  struct stat devices{};
  return (point == "/etc/passwd" || point == "/etc/group") && stat(point.c_str(), &copy) == 0 &&
         stat("/dev", &devices) == 0 && copy.st_dev == devices.st_dev;
}

/// The outermost mounts that the runtime has added to the image.
strings mounts_to_preserve(const std::string& lower) {
  strings preserved;
  const auto inside = [](const std::string& path, std::string_view directory) {
    return (path + "/").starts_with(cat(directory, "/"));
  };
  for (const auto& point : mount_points(io::read_file("/proc/self/mountinfo", 16 << 20).value_or(""))) {
    const bool comes_along = std::ranges::any_of(preserved, [&](const auto& outer) { return inside(point, outer); });
    // SingularityCE builds its root from binds of the image's own directories.
    const bool is_the_images = lower != "/" && is_same_file(point, lower + point);
    const bool is_unwanted = point == "/" || inside(point, shim_directory) || is_copy_of_accounts(point);
    const bool is_hidden = !io::exists(point);
    if (!is_unwanted && !comes_along && !is_the_images && !is_hidden) preserved.push_back(point);
  }
  return preserved;
}

result<> preserve_mount(const std::string& point) {
  const auto source = old_root + point;
  result<> made;
  if (io::is_directory(source)) {
    made = io::make_directories(point, 0755);
  } else if (!io::exists(point)) {
    unlink(point.c_str());  // a link that leads nowhere
    made = io::make_directories(io::parent_of(point), 0755).and_then([&] { return io::write_file(point, "", 0644); });
  }
  if (made && mount(source.c_str(), point.c_str(), nullptr, MS_BIND | MS_REC, nullptr) != 0)
    return io::system_failure("mount", point);
  return made;
}

result<> mount_layer(const std::string& lower, const std::string& root) {
  const auto work = cat(layer_path, "/work");
  auto done = io::make_directories(work).and_then([&] { return io::make_directories(root); });
  if (!done) return done;
  // A volatile layer is not flushed to the disk when the container ends.
  const auto options = cat("userxattr,volatile,lowerdir=", lower, ",upperdir=", layer_path, "/upper,workdir=", work);
  if (mount("overlay", root.c_str(), "overlay", 0, options.c_str()) != 0)
    return io::system_failure("mount", "an overlay");
  // On a file system without extended attributes, the kernel may settle for a layer that is read-only.
  return io::make_directories(root + old_root);
}

/// A file of the image, and the owner that it is to have.
struct owned_file {
  std::string path;
  uid_t user = 0;
  gid_t group = 0;
  mode_t mode = 0;
  std::int64_t bytes = 0;
};

std::vector<owned_file> owned_files(std::string_view list) {
  std::vector<owned_file> files;
  while (!list.empty()) {
    auto entry = take_until(list, '\0');
    const auto user = to_number<uid_t>(take_until(entry, ' ')).value_or(0);
    const auto group = to_number<gid_t>(take_until(entry, ' ')).value_or(0);
    std::string path(entry);
    struct stat status{};
    if (path.starts_with(old_root) || lstat(path.c_str(), &status) != 0) continue;
    files.push_back({std::move(path), user, group, status.st_mode, status.st_blocks * 512});
  }
  return files;
}

}  // namespace

result<> enter_mount_namespace() {
  if (unshare(CLONE_NEWNS) != 0 || mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0)
    return io::system_failure("make", "a mount namespace");
  return {};
}

result<> bind_for_this_process(const std::string& file, const std::string& target) {
  if (auto entered = enter_mount_namespace(); !entered) return entered;
  if (mount(file.c_str(), target.c_str(), nullptr, MS_BIND, nullptr) != 0) return io::system_failure("mount", target);
  return {};
}

strings mount_points(std::string_view mountinfo) {
  constexpr std::size_t point_column = 4;
  strings points;
  while (!mountinfo.empty()) {
    const auto columns = split(take_until(mountinfo, '\n'), " ");
    if (columns.size() > point_column) points.push_back(unescaped(columns[point_column]));
  }
  std::ranges::sort(points);
  return points;
}

result<> enter_own_layer(const std::string& lower, const std::function<void()>& before_mounts) {
  if (auto entered = enter_mount_namespace(); !entered) return entered;
  // Apptainer makes its root unbindable, and the kernel takes no such mount for a layer.
  if (lower == "/") mount(nullptr, "/", nullptr, MS_PRIVATE, nullptr);
  const auto preserved = mounts_to_preserve(lower);
  const auto root = cat(layer_path, "/root");
  if (auto mounted = mount_layer(lower, root); !mounted) return mounted;
  if (syscall(SYS_pivot_root, root.c_str(), (root + old_root).c_str()) != 0 || chdir("/") != 0)
    return io::system_failure("enter", "the writable layer");

  before_mounts();
  for (const auto& point : preserved) {
    if (auto done = preserve_mount(point); !done) return done;
  }
  if (umount2(old_root, MNT_DETACH) != 0) return io::system_failure("leave", "the runtime's root");
  rmdir(old_root);
  return {};
}

result<> make_root_read_only(const std::string& writable_file) {
  const auto* const file = writable_file.c_str();
  if (!writable_file.starts_with("/dev/")) mount(file, file, nullptr, MS_BIND, nullptr);
  if (!remount_read_only("/")) return io::system_failure("write-protect", "the container's root");
  return {};
}

bool remount_read_only(const std::string& point) {
  // The flags that a mount has must be repeated.
  struct statvfs status{};
  statvfs(point.c_str(), &status);
  const auto kept = status.f_flag & (ST_NOSUID | ST_NODEV | ST_NOEXEC);
  return mount(nullptr, point.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, nullptr) == 0;
}

bool is_read_only(const std::string& path) {
  struct statvfs status{};
  return statvfs(path.c_str(), &status) == 0 && (status.f_flag & ST_RDONLY) != 0;
}

result<> verify_mount(const expected_mount& expected) {
  struct stat found{};
  const bool is_as_checked =
      stat(expected.path.c_str(), &found) == 0 && found.st_dev == expected.device && found.st_ino == expected.inode;
  if (!is_as_checked && expected.may_be_swapped)
    return fail(cat("the volume at ", quote(expected.path), " changed while it was being mounted"), fault::forbidden);
  // Otherwise a mount of the site's or the runtime's lies over the volume, and nothing can write to it there.
  if (is_as_checked && expected.read_only && !is_read_only(expected.path))
    return fail(cat("the runtime has not made the volume at ", quote(expected.path), " read-only"), fault::unavailable);
  if (expected.unmet_recursion == k8s::recursive_read_only::enabled) {
    return fail(cat("recursiveReadOnly cannot be kept for ", quote(expected.path),
                    " on this machine: it needs a user namespace and Linux 5.12"),
                fault::unavailable);
  }
  return {};
}

restored_owners restore_owners(std::string_view list, std::int64_t max_bytes) {
  auto files = owned_files(list);
  std::ranges::sort(files, {},
                    [](const owned_file& each) { return std::pair((each.mode & S_IROTH) != 0, each.bytes); });
  restored_owners done;
  for (const auto& each : files) {
    const bool sets_ids = S_ISREG(each.mode) && (each.mode & (S_ISUID | S_ISGID)) != 0;
    const bool is_too_large = S_ISREG(each.mode) && each.bytes > 0 && done.copied_bytes + each.bytes > max_bytes;
    if (is_too_large && !sets_ids) {
      ++done.files_left_out;
    } else if (lchown(each.path.c_str(), each.user, each.group) == 0) {
      // A change of owner clears those bits.
      if (sets_ids) chmod(each.path.c_str(), each.mode);
      done.copied_bytes += each.bytes;
    }
  }
  return done;
}

void take_over_files(const std::string& directory, const account& user, std::optional<std::uint32_t> volume_group) {
  namespace fs = std::filesystem;
  const auto take_over = [&](const char* path) {
    struct stat status{};
    if (lstat(path, &status) != 0) return;
    const bool has_user = status.st_uid == user.user;
    const bool keeps_group = status.st_gid == volume_group;
    const bool has_group = status.st_gid == user.group && user.group != 0 && !keeps_group;
    // A file that is left as it is will refuse the container, which then says so.
    if (has_user || has_group)
      std::ignore = lchown(path, has_user ? 0 : status.st_uid, keeps_group ? status.st_gid : 0);
  };
  take_over(directory.c_str());
  std::error_code failure;
  for (fs::recursive_directory_iterator each(directory, failure), end; !failure && each != end; each.increment(failure))
    take_over(each->path().c_str());
}

}  // namespace interlink::shim
