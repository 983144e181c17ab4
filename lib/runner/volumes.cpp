#include "runner/volumes.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "os/files.hpp"
#include "runner/live_volume.hpp"
#include "runner/sandbox.hpp"

namespace interlink::runner {
namespace {

result<> make_like(const std::string& path, bool folder) {
  if (os::exists(path)) return {};
  if (folder) return os::make_folders(path, 0755);
  return os::make_folders(os::parent_of(path), 0755).and_then([&] { return os::write_file(path, "", 0644); });
}

result<std::string> host_source(const plan::volume& volume) {
  const auto& type = volume.host_type;
  auto path = confined(volume.host_path, volume.allowed_roots);
  if (!path) return path;
  // With no type, container runtimes make a missing folder too.
  if (type.empty() || type.ends_with("OrCreate")) {
    if (const auto made = make_like(*path, type != "FileOrCreate"); !made) return std::unexpected(made.error());
  }
  if (!os::exists(*path)) return fail(cat("the host path ", *path, " does not exist"));
  if (!type.empty() && os::is_folder(*path) != type.starts_with("Directory")) {
    return fail(cat("the host path ", *path, " is not of type ", type));
  }
  return path;
}

bool is_live(const job& self, const plan::volume& volume) { return self.plan.live_volumes && is_made_of_files(volume); }

/// `copy` is a free path of the run's own.
result<bind> resolve(const job& self, const plan::volume& volume, const kube::mount& mount, const std::string& copy) {
  if (is_live(self, volume) && !mount.sub_path.empty()) {
    const auto copied = copy_sub_path(volume_folder(self, volume.name), mount.sub_path, copy);
    return copied.transform([&] { return bind{copy, mount.path, true}; });
  }
  const auto root = volume.host_path.empty() ? volume_folder(self, volume.name) : host_source(volume);
  if (!root) return std::unexpected(root.error());
  // An earlier container may have put a link where the sub-path is.
  const auto source = mount.sub_path.empty() ? root : confined(*root + "/" + mount.sub_path, {*root});
  if (!source) return std::unexpected(source.error());
  return make_like(*source, true).transform([&] {
    return bind{*source, mount.path, mount.read_only || volume.read_only};
  });
}

}  // namespace

std::string volume_folder(const job& self, std::string_view name) { return self.work(cat("volumes/", name)); }

result<std::string> confined(const std::string& path, const strings& roots) {
  auto existing = path;
  struct stat status{};
  while (lstat(existing.c_str(), &status) != 0 && existing != "/") existing = os::parent_of(existing);
  const auto real = os::real_path(existing);
  if (!real) return real;
  auto resolved = os::absolute(*real + "/" + path.substr(existing.size()));
  strings real_roots;
  for (const auto& root : roots) real_roots.push_back(os::real_path(root).value_or(root));
  if (!roots.empty() && !plan::lies_below(resolved, real_roots))
    return fail(path + " leads out of the folders that the pod may use", fault::forbidden);
  return resolved;
}

result<> lay_out_volumes(const job& self, bool may_mount) {
  auto done = os::make_folders(self.work(""));
  for (const auto& volume : self.plan.volumes) {
    if (!done || !volume.host_path.empty()) continue;
    const auto folder = volume_folder(self, volume.name);
    done = os::make_folders(folder, 0755);
    if (done && is_empty_dir(volume)) chmod(folder.c_str(), 0777);
    if (done && volume.in_memory && may_mount) done = mount_memory(folder, volume.size_limit);
    if (done) done = is_live(self, volume) ? swap_files(folder, volume.files) : write_files(folder, volume.files);
  }
  return done;
}

result<> update_volume(const job& self, const std::string& name, const std::vector<plan::file>& files) {
  const auto volume = std::ranges::find(self.plan.volumes, name, &plan::volume::name);
  if (volume == self.plan.volumes.end() || !is_live(self, *volume)) return fail("its files cannot be changed");
  return swap_files(volume_folder(self, name), files);
}

result<std::vector<bind>> resolve_mounts(const job& self, const plan::container& container, const std::string& folder) {
  std::vector<bind> binds;
  for (const auto& mount : container.mounts) {
    const auto volume = std::ranges::find(self.plan.volumes, mount.volume, &plan::volume::name);
    const auto copy = cat(folder, "/sub-path-", binds.size());
    auto found =
        volume != self.plan.volumes.end() ? resolve(self, *volume, mount, copy) : fail("it is not in the plan");
    if (!found) return fail(cat("cannot mount volume ", quote(mount.volume), ": ", found.error().message));
    binds.push_back(std::move(*found));
  }
  std::ranges::stable_sort(binds, {}, &bind::target);
  // The runtime makes mount points in the image, but not inside another mount.
  for (auto inner = binds.rbegin(); inner != binds.rend(); ++inner) {
    const auto outer = std::find_if(inner + 1, binds.rend(),
                                    [&](const bind& each) { return inner->target.starts_with(each.target + "/"); });
    if (outer == binds.rend()) continue;
    (void)confined(outer->source + inner->target.substr(outer->target.size()), {outer->source})
        .and_then([&](const std::string& point) { return make_like(point, os::is_folder(inner->source)); });
  }
  return binds;
}

}  // namespace interlink::runner
