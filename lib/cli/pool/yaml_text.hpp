#pragma once

#include "common/util/json.hpp"

namespace interlink::pool {

/// One YAML document, ending in a newline, in which every string reads back as that string in YAML 1.1 and 1.2.
std::string to_yaml(const json::value& value);

}  // namespace interlink::pool
