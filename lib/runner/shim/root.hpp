#pragma once

#include "runner/shim/protocol.hpp"

/// A container's root file system. All of this needs the privilege of the pod's user namespace.
namespace interlink::shim {

/// Makes the root a writable layer over `lower`, with all that the runtime has mounted carried over. `before_mounts`
/// runs in the new root while that holds the image alone.
///
/// Apptainer's own layer is mounted without `userxattr`, so directories can be neither renamed nor replaced in it.
result<> enter_own_layer(const std::string& lower, const std::function<void()>& before_mounts);
/// `writable_file` stays as it is, and so do the mounts below the root.
result<> make_root_read_only(const std::string& writable_file);

/// Write-protects the mount at `point`, and not those below it.
bool remount_read_only(const std::string& point);
/// Whether the mount that holds `path` takes no writes.
bool is_read_only(const std::string& path);
/// Fails with `fault::forbidden` if the runtime has mounted something else than was checked, and with
/// `fault::unavailable` if it has left a read-only volume writable, of which Apptainer only warns.
result<> verify_mount(const expected_mount& expected);

/// What `restore_owners` has done.
struct restored_owners {
  std::int64_t copied_bytes = 0;  // into the writable layer
  std::size_t files_left_out = 0;
};

/// Gives the image's files the owners that its layers named. `list` is in the form of `layer_stack::owners`.
///
/// An overlay copies a whole file to change its owner, so plain files get theirs only within `max_bytes`: first those
/// that others cannot read, and the small before the large. One that is setuid or setgid always does, or it would be so
/// for root.
restored_owners restore_owners(std::string_view list, std::int64_t max_bytes);
/// Root may have given an emptyDir's files to `user`, for real. This container has the job's id in its place, so it
/// takes them over. Those that have the volume's group keep it.
void take_over_files(const std::string& directory, const account& user, std::optional<std::uint32_t> volume_group);

/// The mount points in a process's mountinfo, each after those that it lies in.
strings mount_points(std::string_view mountinfo);

/// Moves this process into a new one, from which no mount spreads.
result<> enter_mount_namespace();
/// Lays a file over another, in a new mount namespace.
result<> bind_for_this_process(const std::string& file, const std::string& target);

}  // namespace interlink::shim
