#pragma once

#include <boost/describe/class.hpp>

#include "common/util/result.hpp"

namespace interlink::image {

/// What a directory of the cache holds.
inline constexpr const char* root_name = "/rootfs";
inline constexpr const char* config_name = "/config.json";
inline constexpr const char* owners_name = "/owners";
/// The files that have lost their capabilities, as text for a notice.
inline constexpr const char* capabilities_name = "/capabilities";

/// What the supervisor writes to the stdin of `interlink-pod-runner pull`.
struct pull_request {
  std::string name;  // with a digest
  std::string login;
  std::string directory;
  int timeout_seconds = 0;  // for a registry that fails in the middle of the image
  bool is_volume = false;   // so nothing is added to its files, and its configuration does not matter
};
BOOST_DESCRIBE_STRUCT(pull_request, (), (name, login, directory, timeout_seconds, is_volume))

/// The exit code of that command for `fault::timed_out`.
inline constexpr int pull_timed_out_code = 3;

/// Fetches an image into a directory, unpacking each layer as it arrives. It blocks, so it has a process of its own.
/// It prints a line with the cause whenever it waits to try again, and an empty one when it goes on.
result<> pull(const pull_request& request);

}  // namespace interlink::image
