#pragma once

#include "common/io/files.hpp"
#include "common/io/system.hpp"

namespace interlink::cli {

/// A private temporary folder for HTCondor's tools, so that a command leaves the daemon's data folder alone.
class workspace {
 public:
  static result<workspace> make() {
    const auto base = os::variable("TMPDIR");
    auto path = os::absolute(cat(base.empty() ? "/tmp" : base, "/interlink-htcondor.", os::random_hex(16)));
    return os::make_folders(path).transform([&] { return workspace(std::move(path)); });
  }

  workspace(workspace&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  workspace& operator=(workspace&&) = delete;
  ~workspace() {
    if (!path_.empty()) (void)os::remove_tree(path_);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  explicit workspace(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace interlink::cli
