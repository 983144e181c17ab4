#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace interlink {

/// A range of IP addresses. IPv4 is kept in its IPv6-mapped form.
class ip_range {
 public:
  /// Reads CIDR notation; a bare address is a range of one.
  static std::optional<ip_range> parse(std::string_view text);
  [[nodiscard]] bool contains(std::string_view address) const;

 private:
  std::array<std::uint8_t, 16> bytes_{};
  unsigned prefix_ = 0;
};

}  // namespace interlink
