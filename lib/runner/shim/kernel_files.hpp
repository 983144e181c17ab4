#pragma once

#include <fcntl.h>

#include "common/io/files.hpp"

namespace interlink::shim {

/// Writes to a file of /proc or of a cgroup, which is neither created nor truncated. The cause of a failure is in
/// errno.
inline bool write_setting(const std::string& path, std::string_view text) {
  const auto file = io::open(path, O_WRONLY);
  return file && file->write(text);
}

}  // namespace interlink::shim
