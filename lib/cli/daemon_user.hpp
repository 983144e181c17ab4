#pragma once

#include <sys/types.h>

#include "common/util/result.hpp"

namespace interlink::cli {

/// For the commands that root runs on the daemon's files.
struct daemon_user {
  uid_t uid = 0;
  gid_t gid = 0;
};

/// The owner of the data directory, or else of the directory in which the daemon will make it.
result<daemon_user> find_daemon_user(const std::string& data_directory);

/// For good, and for the process's children too. It takes root.
result<> become_daemon_user(const daemon_user& user);

}  // namespace interlink::cli
