#pragma once

#include <functional>

#include "common/io/files.hpp"

namespace interlink::gateway {

template <class Plain>
std::string raw_bytes(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// One attribute of a netlink message. A nested one has other attributes as its value.
std::string attribute(std::uint16_t type, std::string_view value);

/// A netlink socket, which speaks for the network namespace that it was opened in. The kernel answers at once.
class netlink {
 public:
  static result<netlink> open(int protocol);

  /// Returns 0, or the errno with which the kernel refuses.
  [[nodiscard]] int request(std::uint16_t type, std::uint16_t flags, std::string_view body) const;
  /// The same for a dump. `on_entry` gets the body of each message.
  [[nodiscard]] int dump(std::uint16_t type, std::string_view body,
                         const std::function<void(std::string_view)>& on_entry) const;

 private:
  explicit netlink(io::file socket) : socket_(std::move(socket)) {}
  [[nodiscard]] int exchange(std::uint16_t type, int flags, std::string_view body,
                             const std::function<void(std::string_view)>& on_entry) const;

  io::file socket_;
};

}  // namespace interlink::gateway
