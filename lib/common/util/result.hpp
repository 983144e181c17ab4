#pragma once

#include <cstdint>
#include <expected>
#include <string>
#include <utility>

namespace interlink {

/// Whose fault a failure is. The API turns it into a status code.
enum class fault : std::uint8_t { internal, malformed, forbidden, not_found, refused, unavailable };

/// An expected failure, with a message that an operator can act on.
struct error {
  std::string message;
  fault kind = fault::internal;
};

template <class T = void>
using result = std::expected<T, error>;

inline std::unexpected<error> fail(std::string message, fault kind = fault::internal) {
  return std::unexpected(error{std::move(message), kind});
}

}  // namespace interlink
