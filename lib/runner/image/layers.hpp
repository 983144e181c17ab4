#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_set>

#include "common/util/result.hpp"
#include "common/util/text.hpp"

struct archive;
struct archive_entry;

namespace interlink::image {

/// The next bytes of a layer; empty at its end.
using layer_source = std::function<result<std::string>()>;

/// Lays an image's layers over each other in one directory, as they arrive and in little memory. No entry reaches
/// outside the directory, whatever its name or the links before it.
///
/// Every file belongs to this user, who may read and change it. Devices are left out, and so are the extended
/// attributes that take a privilege to set, such as file capabilities.
class layer_stack {
 public:
  explicit layer_stack(std::string root) : root_(std::move(root)) {}

  /// A tar archive, plain or compressed with gzip or zstd.
  result<> add(const layer_source& source);
  /// `UID GID PATH`, each ended by a NUL, for the files that the image gives to another user or group than root.
  [[nodiscard]] std::string owners() const;
  /// The first of the files to which the image gives capabilities.
  [[nodiscard]] const std::set<std::string>& files_with_capabilities() const { return with_capabilities_; }

 private:
  result<> add_entry(archive* reader, archive_entry* entry);
  /// The path inside the image with the links in its directories resolved, and those directories made.
  result<std::string> place_of(std::string_view name);
  void note_in_this_layer(std::string_view path);
  /// Removes only what the lower layers have there, wherever in its own layer the whiteout stands.
  result<> apply_whiteout(const std::string& directory, std::string_view name);
  result<> create(archive* reader, archive_entry* entry, const std::string& path);
  result<> remove(const std::string& path);
  void remove_lower_layers(const std::string& directory, int depth_left);

  std::string root_;
  std::map<std::string, std::pair<std::uint32_t, std::uint32_t>> owners_;
  std::set<std::string> with_capabilities_;
  std::unordered_set<std::uint64_t> in_this_layer_;  // hashes of paths
  bool has_lower_layers_ = false;
  // Neighbours in an archive mostly share their directory.
  std::string last_directory_name_;
  std::string last_directory_;
};

}  // namespace interlink::image
