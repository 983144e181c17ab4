#pragma once

#include <atomic>

#include "common/io/loop.hpp"
#include "common/util/result.hpp"
#include "common/util/text.hpp"

/// A bound on what unpacking an image may write. A few megabytes of a layer can unpack to any size.
namespace interlink::image {

/// What lies below a directory.
struct tree_size {
  std::int64_t bytes = 0;  // of disk
  std::uint64_t entries = 0;
};

/// It blocks, and follows no links. Once `is_stopped` is set, it returns what it has counted so far.
tree_size measure_tree(const std::string& directory, const std::atomic<bool>& is_stopped = false);
/// What this user may still write to the file system of `directory`.
std::int64_t free_disk(const std::string& directory);

/// Runs a program with this process's standard streams, and returns its exit code. It is killed, and the call fails, if
/// `directory` comes to take more than `limit` bytes. It blocks the loop while it measures, so it has a process of its
/// own.
task<result<int>> run_within_disk_limit(strings arguments, std::string directory, std::int64_t limit);

}  // namespace interlink::image
