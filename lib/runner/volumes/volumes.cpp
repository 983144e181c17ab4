#include "runner/volumes/volumes.hpp"

#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/io/files.hpp"
#include "runner/volumes/live_volume.hpp"
#include "runner/volumes/shared_folder.hpp"

namespace interlink::runner {
namespace {

/// What a container is to get at one of its mounts.
struct mount_source {
  std::string path;  // without links, when it was checked
  io::file held;
  bool read_only = false;
  bool may_be_swapped = false;  // a container can change where `path` leads
  bool is_image = false;
};

result<mount_source> hold_source(const result<std::string>& path, if_missing missing, unsigned directory_mode = 0755) {
  if (!path) return std::unexpected(path.error());
  return open_resolved(*path, missing, directory_mode).transform([&](io::file held) {
    return mount_source{*path, std::move(held)};
  });
}

if_missing creation_for(std::string_view host_type) {
  if (host_type == "FileOrCreate") return if_missing::make_file;
  // With no type, container runtimes make a missing directory too.
  if (host_type.empty() || host_type == "DirectoryOrCreate") return if_missing::make_directory;
  return if_missing::fail;
}

/// 0 if it cannot be read.
unsigned mode_of(const io::file& held) {
  struct stat status{};
  return fstat(held.get(), &status) == 0 ? status.st_mode : 0;
}

bool has_host_type(unsigned mode, std::string_view host_type) {
  if (host_type.starts_with("Directory")) return S_ISDIR(mode);
  if (host_type == "Socket") return S_ISSOCK(mode);
  if (host_type == "CharDevice") return S_ISCHR(mode);
  if (host_type == "BlockDevice") return S_ISBLK(mode);
  return host_type.empty() || S_ISREG(mode);
}

result<std::string> resolve_host_path(const plan::volume& volume) {
  if (volume.folder) return provide_folder(*volume.folder);
  auto path = confined(volume.host_path, volume.allowed_roots);
  if (!path) return path;
  for (const auto& root : volume.closed_roots) {
    if (plan::paths_overlap(*path, io::real_path(root).value_or(root)))
      return fail(volume.host_path + " leads to a directory of Policy.StorageClasses", fault::forbidden);
  }
  return path;
}

result<mount_source> host_source(const plan::volume& volume) {
  const auto& type = volume.host_type;
  const auto path = resolve_host_path(volume);
  auto source = hold_source(path, creation_for(type));
  if (!source) {
    const bool is_missing = path && source.error().kind == fault::not_found;
    if (is_missing) return fail(cat("the host path ", *path, " does not exist"));
    return source;
  }
  if (!has_host_type(mode_of(source->held), type)) return fail(cat("the host path ", *path, " is not of type ", type));
  return source;
}

result<mount_source> own_source(const std::string& path) { return hold_source(io::real_path(path), if_missing::fail); }

bool is_live(const job& self, const plan::volume& volume) {
  return self.plan.live_volumes && volume.kind() == plan::volume_kind::projected;
}

/// Where the sub-paths of live volumes are copied to, in a directory for each volume.
std::string copies_directory(const job& self) { return self.work_path("sub-paths"); }

result<mount_source> find_in_image(const plan::volume& volume, const k8s::mount& mount,
                                   const string_map& pulled_volumes) {
  const auto pulled = pulled_volumes.find(volume.name);
  if (volume.is_pulled() && pulled == pulled_volumes.end()) return fail("its image has not been pulled");
  auto source = volume.is_pulled() ? own_source(pulled->second) : host_source(volume);
  if (source && !mount.sub_path.empty()) {
    source = hold_source(confined_below(source->path, mount.sub_path), if_missing::fail);
    if (!source && source.error().kind == fault::not_found) return fail("its image has no " + quote(mount.sub_path));
  }
  if (!source) return source;
  source->read_only = true;
  source->may_be_swapped = !volume.is_pulled();
  source->is_image = true;
  return source;
}

/// `copy` is a path for this mount alone, which may hold what an earlier run had.
result<mount_source> find_source(const job& self, const k8s::mount& mount, const std::string& copy,
                                 const string_map& pulled_volumes) {
  const auto volume = std::ranges::find(self.plan.volumes, mount.volume, &plan::volume::name);
  if (volume == self.plan.volumes.end()) return fail("the job has only the volumes that its first containers mount");
  if (volume->kind() == plan::volume_kind::image) return find_in_image(*volume, mount, pulled_volumes);
  const auto directory = volume_directory(self, volume->name);
  const bool is_on_host = volume->kind() == plan::volume_kind::host_path;
  const bool has_sub_path = !mount.sub_path.empty();
  const bool is_copied = has_sub_path && is_live(self, *volume);

  result<mount_source> source;
  if (is_copied) {
    source =
        io::remove_tree(copy).and_then([&] { return copy_sub_path(directory, mount.sub_path, copy); }).and_then([&] {
          return own_source(copy);
        });
  } else {
    source = is_on_host ? host_source(*volume) : own_source(directory);
    if (source && has_sub_path) {
      // The job's user owns it, also in a volume of another's.
      const auto mode = (mode_of(source->held) & 07777) | S_IRWXU;
      source = hold_source(confined_below(source->path, mount.sub_path), if_missing::make_directory, mode);
    }
  }
  if (!source) return source;
  source->read_only = mount.read_only || volume->read_only;
  source->may_be_swapped = is_on_host || (has_sub_path && volume->kind() == plan::volume_kind::empty_dir);
  return source;
}

/// The runtime makes mount points in the image, but not inside another mount. It also reports those that are missing.
void make_nested_mount_points(const std::vector<bind>& binds) {
  for (auto inner = binds.rbegin(); inner != binds.rend(); ++inner) {
    const auto outer = std::find_if(inner + 1, binds.rend(),
                                    [&](const bind& each) { return inner->target.starts_with(each.target + "/"); });
    if (outer == binds.rend() || outer->is_image) continue;
    const auto point = confined_below(outer->source, inner->target.substr(outer->target.size() + 1));
    (void)hold_source(point, io::is_directory(inner->source) ? if_missing::make_directory : if_missing::make_file);
  }
}

result<> add_mount(container_mounts& mounts, const job& self, mount_source source, const std::string& target,
                   bool may_mount) {
  struct stat status{};
  if (fstat(source.held.get(), &status) != 0) return io::system_failure("examine", source.path);
  if (source.may_be_swapped && may_mount) {
    auto pin = pinned_mount::make(source.held, self.directory);
    if (!pin) return std::unexpected(pin.error());
    source.path = pin->path();
    source.may_be_swapped = false;
    mounts.pins.push_back(std::move(*pin));
  }
  mounts.binds.push_back({source.path, target, source.read_only, source.is_image});
  mounts.expected.push_back({target, status.st_dev, status.st_ino, source.read_only, source.may_be_swapped});
  mounts.sources.push_back(std::move(source.held));
  return {};
}

/// Only a directory of the machine's can have mounts below it. What cannot be done is left for the shim to report.
void protect_submounts(const job& self, const plan::container& container, container_mounts& mounts,
                       const std::vector<bind>& binds_by_mount) {
  for (std::size_t index = 0; index < container.mounts.size(); ++index) {
    const auto& mount = container.mounts[index];
    const auto volume = std::ranges::find(self.plan.volumes, mount.volume, &plan::volume::name);
    if (mount.recursion == k8s::recursive_read_only::disabled || volume->host_path.empty()) continue;
    const auto pin = std::ranges::find(mounts.pins, binds_by_mount[index].source, &pinned_mount::path);
    const bool is_protected = pin != mounts.pins.end() && pin->make_recursively_read_only();
    if (!is_protected) mounts.expected[index].unmet_recursion = mount.recursion;
  }
}

/// With fsGroup, new files get the directory's group.
result<> set_volume_mode(const job& self, const std::string& directory, unsigned mode,
                         std::optional<std::uint32_t> group) {
  if (group && chown(directory.c_str(), static_cast<uid_t>(-1), *group) != 0)
    return io::system_failure("give the fsGroup", directory);
  chmod(directory.c_str(), self.plan.fs_group ? mode | S_ISGID : mode);
  return {};
}

result<> make_volume_directory(const std::string& directory, bool mounts_tmpfs, std::int64_t size_limit = 0) {
  auto done = io::make_directories(directory, 0755);
  if (done && mounts_tmpfs) done = mount_memory(directory, size_limit);
  return done;
}

/// Makes `path` a link to the new directory `target`.
result<> make_linked_directory(const std::string& path, const std::string& target) {
  auto done = io::make_directories(target, 0755);
  if (done) done = io::make_directories(io::parent_of(path), 0755);
  if (done && symlink(target.c_str(), path.c_str()) != 0) return io::system_failure("link", path);
  return done;
}

result<> lay_out_empty_dir(const job& self, const plan::volume& volume, bool may_mount,
                           std::optional<std::uint32_t> group) {
  const auto directory = volume_directory(self, volume.name);
  const bool mounts_tmpfs = may_mount && volume.in_memory;
  auto done = make_volume_directory(directory, mounts_tmpfs, volume.size_limit);
  if (done) done = set_volume_mode(self, directory, mounts_tmpfs ? 01777 : 0777, group);
  return done;
}

result<> lay_out_projected(const job& self, const plan::volume& volume, bool may_mount, const memory_directory* memory,
                           std::optional<std::uint32_t> group) {
  const auto directory = volume_directory(self, volume.name);
  const auto copies = cat(copies_directory(self), "/", volume.name);
  result<> done;
  if (memory != nullptr && memory->can_hold(volume)) {
    done = make_linked_directory(directory, cat(memory->path(), "/volumes/", volume.name));
    if (done) done = make_linked_directory(copies, cat(memory->path(), "/sub-paths/", volume.name));
  } else {
    done = make_volume_directory(directory, may_mount, volume.size_limit);
    if (done) done = io::make_directories(copies, 0755);
  }
  if (done) done = set_volume_mode(self, directory, 0755, group);
  if (done) done = set_volume_mode(self, copies, 0755, group);
  if (!done) return done;
  return is_live(self, volume) ? swap_files(directory, volume.files) : write_files(directory, volume.files);
}

}  // namespace

std::string volume_directory(const job& self, std::string_view name) { return self.work_path(cat("volumes/", name)); }

result<> mount_memory(const std::string& directory, std::int64_t size_limit) {
  const auto options = size_limit > 0 ? cat("mode=1777,size=", size_limit) : "mode=1777";
  if (mount("tmpfs", directory.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, options.c_str()) != 0)
    return io::system_failure("mount", "a file system in memory");
  return {};
}

result<> lay_out_volumes(const job& self, bool may_mount, const memory_directory* memory,
                         std::optional<std::uint32_t> group) {
  auto done = io::make_directories(self.work_path(""));
  if (done && self.plan.live_volumes) done = make_volume_directory(copies_directory(self), may_mount);
  for (const auto& volume : self.plan.volumes) {
    if (!done) break;
    if (volume.kind() == plan::volume_kind::empty_dir) done = lay_out_empty_dir(self, volume, may_mount, group);
    if (volume.kind() == plan::volume_kind::projected) done = lay_out_projected(self, volume, may_mount, memory, group);
  }
  return done;
}

result<> update_volume(const job& self, const std::string& name, const std::vector<plan::file>& files) {
  const auto volume = std::ranges::find(self.plan.volumes, name, &plan::volume::name);
  if (volume == self.plan.volumes.end() || !is_live(self, *volume)) return fail("its files cannot be changed");
  return swap_files(volume_directory(self, name), files);
}

std::string missing_special_file(const plan::pod_plan& plan) {
  for (const auto& volume : plan.volumes) {
    if (volume.host_type != "Socket" && !volume.host_type.ends_with("Device")) continue;
    const auto source = host_source(volume);
    if (!source && source.error().kind != fault::forbidden)
      return cat("cannot mount volume ", quote(volume.name), ": ", source.error().message);
  }
  return {};
}

result<container_mounts> resolve_mounts(const job& self, const plan::container& container, bool may_mount,
                                        const string_map& pulled_volumes) {
  container_mounts mounts;
  for (const auto& mount : container.mounts) {
    const auto copy = cat(copies_directory(self), "/", mount.volume, "/", container.name, ".", mounts.binds.size());
    const auto added = find_source(self, mount, copy, pulled_volumes).and_then([&](mount_source source) {
      return add_mount(mounts, self, std::move(source), mount.path, may_mount);
    });
    if (!added) return fail(cat("cannot mount volume ", quote(mount.volume), ": ", added.error().message));
  }
  const auto binds_by_mount = mounts.binds;
  std::ranges::stable_sort(mounts.binds, {}, &bind::target);
  make_nested_mount_points(mounts.binds);
  protect_submounts(self, container, mounts, binds_by_mount);
  return mounts;
}

}  // namespace interlink::runner
