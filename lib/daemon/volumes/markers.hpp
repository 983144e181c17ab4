#pragma once

#include "common/io/loop.hpp"
#include "common/util/json.hpp"

namespace interlink::volumes {

/// Remembers in the data directory which marker a job has made in each class's directory.
class marker_store {
 public:
  explicit marker_store(const std::string& data_directory) : directory_(data_directory + "/storage-classes") {}

  /// A class that is made anew, or gets another directory, has another key.
  static std::string key_of(std::string_view class_uid, std::string_view root);

  /// Empty if there is none yet.
  task<result<std::string>> find(std::string key);
  task<result<>> keep(std::string key, std::string marker);

 private:
  std::string directory_;
};

}  // namespace interlink::volumes
