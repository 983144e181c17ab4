#pragma once

#include "common/io/files.hpp"
#include "common/io/loop.hpp"

namespace interlink::image {

/// Makes what is missing of the directory that holds each user's cache. Like /tmp, it lets every user add an entry and
/// remove no other's.
result<> make_shared_directory(const std::string& directory);

/// A directory of images that one user's jobs share. An entry is a directory named by its key, which appears whole or
/// not at all, and stays while any job holds it.
class cache {
 public:
  /// Refuses a directory that belongs to another user, so that nobody runs what another has put there.
  static result<cache> open(std::string directory);

  [[nodiscard]] std::string path_of(std::string_view key) const { return cat(directory_, "/", key); }
  /// Keeps the entry, present or future, from being evicted while the file is open, and counts as a use.
  [[nodiscard]] task<result<io::file>> hold(std::string key) const;
  /// Calls `fill` with an empty directory, which then becomes the entry, unless another job gets there first.
  [[nodiscard]] task<result<>> make_once(std::string key, std::function<task<result<>>(std::string)> fill) const;

  /// The entry that a name, itself given as a key, stood for when it was last pulled; empty if none.
  [[nodiscard]] std::string look_up(std::string_view name) const;
  void remember(std::string_view name, std::string_view key) const;

  /// Removes the entries that were used longest ago, until the rest fit in `limit` bytes or are all held. It blocks.
  void evict(std::int64_t limit) const;

 private:
  explicit cache(std::string directory) : directory_(std::move(directory)) {}
  /// Fails with `fault::unavailable` if another job has a lock that is in the way.
  [[nodiscard]] result<io::file> try_lock(std::string_view name, bool shared) const;
  [[nodiscard]] task<result<io::file>> lock(std::string name, bool shared) const;

  std::string directory_;
};

}  // namespace interlink::image
