#include "cli/daemon_user.hpp"

#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/io/files.hpp"

namespace interlink::cli {

result<daemon_user> find_daemon_user(const std::string& data_directory) {
  auto path = data_directory;
  while (!io::exists(path) && io::parent_of(path) != path) path = io::parent_of(path);
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return io::system_failure("read", path);
  if (status.st_uid == 0 && path != data_directory)
    return fail(
        cat("cannot tell the daemon's user: start the daemon once, or make ", data_directory, " for that user"));
  if (geteuid() != 0 && geteuid() != status.st_uid) return fail(cat("run this as root, or as the owner of ", path));
  return daemon_user{status.st_uid, status.st_gid};
}

result<> become_daemon_user(const daemon_user& user) {
  const bool has_switched = setgroups(0, nullptr) == 0 && setgid(user.gid) == 0 && setuid(user.uid) == 0;
  if (!has_switched) return io::system_failure("become the user", cat(user.uid));
  return {};
}

}  // namespace interlink::cli
