#pragma once

#include "common/io/files.hpp"
#include "common/io/system.hpp"

namespace interlink::cli {

/// A private temporary directory for HTCondor's tools, so that a command leaves the daemon's data directory alone.
class workspace {
 public:
  static result<workspace> make() {
    const auto base = io::variable("TMPDIR");
    auto path = io::absolute(cat(base.empty() ? "/tmp" : base, "/interlink-htcondor.", io::random_hex(16)));
    return io::make_directories(path).transform([&] { return workspace(std::move(path)); });
  }

  workspace(workspace&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  workspace& operator=(workspace&&) = delete;
  ~workspace() {
    if (!path_.empty()) (void)io::remove_tree(path_);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  explicit workspace(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace interlink::cli
