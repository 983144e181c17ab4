#pragma once

#include "common/io/files.hpp"
#include "common/io/loop.hpp"

namespace interlink::io {

/// Takes an exclusive lock that lasts while the file is open. `fault::unavailable` if another process still has it
/// at the deadline.
task<result<file>> lock_file(std::string path, instant deadline);

}  // namespace interlink::io
