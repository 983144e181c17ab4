#pragma once

#include "common/io/files.hpp"
#include "common/plan/plan.hpp"

/// The folders of Policy.StorageClasses. docs/design/stored-formats.md has their layout.
namespace interlink::runner {

/// Why this machine does not show the file system of one of the plan's folders; empty if it shows all.
std::string missing_shared_root(const plan::pod_plan& plan);
/// Whether `directory` is a mount point by the first table, in the form of /etc/fstab, and none by the second.
bool awaits_mount(const std::string& directory, const std::string& wanted_table, const std::string& present_table);

/// Makes the folder if it is missing. Returns the path, without links, of the directory that pods mount.
result<std::string> provide_folder(const plan::shared_folder& folder);
/// Makes the marker, and never the root.
result<> mark_shared_root(const plan::shared_folder& folder);
/// It succeeds only where the marker is, and may be repeated after any interruption.
result<> remove_folder(const plan::shared_folder& folder);

}  // namespace interlink::runner
