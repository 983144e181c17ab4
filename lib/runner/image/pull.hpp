#pragma once

#include <boost/describe/class.hpp>

#include "common/util/result.hpp"

namespace interlink::image {

/// What a folder of the cache holds.
inline constexpr const char* root_name = "/rootfs";
inline constexpr const char* config_name = "/config.json";
inline constexpr const char* owners_name = "/owners";

struct pull_order {
  std::string name;  // with a digest
  std::string login;
  std::string folder;
};
BOOST_DESCRIBE_STRUCT(pull_order, (), (name, login, folder))

/// Fetches an image into a folder, unpacking each layer as it arrives. It blocks, so it has a process of its own.
result<> pull(const pull_order& order);

}  // namespace interlink::image
