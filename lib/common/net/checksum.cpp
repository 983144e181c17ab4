#include "common/net/checksum.hpp"

namespace interlink::net {

std::uint16_t ones_complement_sum(std::string_view pseudo_header, std::string_view bytes) {
  std::uint64_t sum = 0;
  for (const auto part : {pseudo_header, bytes}) {
    for (std::size_t index = 0; index < part.size(); ++index) {
      const std::uint64_t byte = static_cast<unsigned char>(part[index]);
      sum += index % 2 == 0 ? byte << 8 : byte;
    }
  }
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<std::uint16_t>(sum);
}

}  // namespace interlink::net
