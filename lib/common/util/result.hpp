#pragma once

#include <cstdint>
#include <expected>
#include <string>
#include <utility>

namespace interlink {

/// What kind of failure it is. `http::status_of` turns it into a status code.
enum class fault : std::uint8_t {
  internal,
  malformed,
  forbidden,
  not_found,
  unavailable,   // the outcome is unknown, or the failure may be transient
  rejected,      // another program was reached, and said no
  conflict,      // another writer came first, or a resource version has expired
  over_quota,    // the caller has its share already
  timed_out,     // and will not be tried again
  newer_format,  // a later release wrote it
};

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
