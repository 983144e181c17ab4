#pragma once

#include <cstdint>
#include <string_view>

namespace interlink::net {

/// RFC 1071's sum of both parts, of which the first has an even size. A checksum is its complement.
std::uint16_t ones_complement_sum(std::string_view pseudo_header, std::string_view bytes);

}  // namespace interlink::net
