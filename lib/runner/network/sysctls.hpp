#pragma once

#include "common/io/files.hpp"

namespace interlink::runner {

/// Sets the pod's sysctls: those of `net` in `network`, and the others in this process's IPC namespace.
result<> apply_sysctls(const string_map& sysctls, const io::file& network);
/// As under containerd, any user can bind any port and ping. Where /proc/sys is read-only, only root can.
void apply_default_sysctls(const io::file& network);

/// The value for net.ipv4.ping_group_range, cut to the groups in the text of a gid_map. The kernel refuses others.
std::string within_mapped_groups(std::string_view range, std::string_view gid_map);

}  // namespace interlink::runner
