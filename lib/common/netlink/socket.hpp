#pragma once

#include <functional>

#include "common/io/files.hpp"

namespace interlink::netlink {

template <class Plain>
std::string raw_bytes(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// One attribute of a netlink message. A nested one has other attributes as its value.
std::string attribute(std::uint16_t type, std::string_view value);
std::string number_attribute(std::uint16_t type, std::uint32_t value);
std::string name_attribute(std::uint16_t type, std::string_view name);

/// A netlink socket, which speaks for the network namespace that it was opened in. The kernel answers at once.
class socket {
 public:
  static result<socket> open(int protocol);

  /// Returns 0, or the errno with which the kernel refuses.
  [[nodiscard]] int request(std::uint16_t type, std::uint16_t flags, std::string_view body) const;
  /// The same for a dump. `on_entry` gets the body of each message.
  [[nodiscard]] int dump(std::uint16_t type, std::string_view body,
                         const std::function<void(std::string_view)>& on_entry) const;

 private:
  explicit socket(io::file opened) : socket_(std::move(opened)) {}
  [[nodiscard]] int exchange(std::uint16_t type, int flags, std::string_view body,
                             const std::function<void(std::string_view)>& on_entry) const;

  io::file socket_;
};

}  // namespace interlink::netlink
