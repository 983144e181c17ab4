#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

/// A temporary directory that lasts as long as the object.
class scratch {
 public:
  scratch() : path_((std::filesystem::temp_directory_path() / "interlink-test.XXXXXX").string()) {
    mkdtemp(path_.data());
  }
  scratch(const scratch&) = delete;
  scratch& operator=(const scratch&) = delete;
  ~scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

/// A file of the checkout, by its path from the top.
inline std::string source_file(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(SOURCE_DIRECTORY "/" + name).rdbuf();
  return text.str();
}
