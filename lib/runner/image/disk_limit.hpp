#pragma once

#include "common/io/loop.hpp"
#include "common/util/result.hpp"
#include "common/util/text.hpp"

/// A bound on what unpacking an image may write. A few megabytes of a layer can unpack to any size.
namespace interlink::image {

/// The bytes of disk that the files below `directory` take. It blocks.
std::int64_t disk_usage(const std::string& directory);
/// What this user may still write to the file system of `directory`.
std::int64_t free_disk(const std::string& directory);

/// Runs a program with this process's standard streams, and returns its exit code. It is killed, and the call fails, if
/// `directory` comes to take more than `limit` bytes. It blocks the loop while it measures, so it has a process of its
/// own.
task<result<int>> run_within_disk_limit(strings arguments, std::string directory, std::int64_t limit);

}  // namespace interlink::image
