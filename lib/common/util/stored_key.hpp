#pragma once

#include <array>
#include <string_view>

namespace interlink::stored {

/// A member whose name differs from its key in a released format. Its struct lists these in `stored_keys`.
struct key {
  std::string_view member;
  std::string_view stored_as;
};

}  // namespace interlink::stored
