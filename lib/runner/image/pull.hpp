#pragma once

#include <boost/describe/class.hpp>

#include "common/util/result.hpp"

namespace interlink::image {

/// What a directory of the cache holds.
inline constexpr const char* root_name = "/rootfs";
inline constexpr const char* config_name = "/config.json";
inline constexpr const char* owners_name = "/owners";

/// What the supervisor writes to the stdin of `interlink-pod-runner pull`.
struct pull_request {
  std::string name;  // with a digest
  std::string login;
  std::string directory;
};
BOOST_DESCRIBE_STRUCT(pull_request, (), (name, login, directory))

/// Fetches an image into a directory, unpacking each layer as it arrives. It blocks, so it has a process of its own.
result<> pull(const pull_request& request);

}  // namespace interlink::image
