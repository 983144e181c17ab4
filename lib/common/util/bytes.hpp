#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

/// Numbers as network protocols send them: the highest byte first.
namespace interlink {

inline void append_big_endian(std::string& out, std::uint64_t value, std::size_t size) {
  while (size-- > 0) out += static_cast<char>(value >> (8 * size));
}

template <class T = std::uint32_t>
T read_big_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (const char byte : bytes) value = (value << 8) | static_cast<unsigned char>(byte);
  return static_cast<T>(value);
}

/// Gives up to `count` bytes of a file from `offset`.
using byte_source = std::function<std::string(std::uint64_t offset, std::size_t count)>;

/// Takes up to `count` bytes off the front of `bytes`.
inline std::string_view take_front(std::string_view& bytes, std::uint64_t count) {
  const auto front = bytes.substr(0, count);
  bytes.remove_prefix(front.size());
  return front;
}

/// Moves bytes to `buffer` until that has `size` of them, and says whether it has.
inline bool fill_up(std::string& buffer, std::size_t size, std::string_view& bytes) {
  if (buffer.size() < size) buffer += take_front(bytes, size - buffer.size());
  return buffer.size() >= size;
}

}  // namespace interlink
