#include "common/netlink/socket.hpp"

#include <linux/netlink.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "common/util/bytes.hpp"

namespace interlink::netlink {

std::string attribute(std::uint16_t type, std::string_view value) {
  const nlattr header{.nla_len = static_cast<std::uint16_t>(sizeof(nlattr) + value.size()), .nla_type = type};
  auto bytes = raw_bytes(header).append(value);
  bytes.resize(NLA_ALIGN(bytes.size()));
  return bytes;
}

std::string number_attribute(std::uint16_t type, std::uint32_t value) { return attribute(type, raw_bytes(value)); }

std::string name_attribute(std::uint16_t type, std::string_view name) {
  return attribute(type, std::string(name) + '\0');
}

result<socket> socket::open(int protocol) {
  io::file made(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol));
  if (!made) return io::system_failure("open", "a netlink socket");
  return socket(std::move(made));
}

int socket::request(std::uint16_t type, std::uint16_t flags, std::string_view body) const {
  return exchange(type, flags | NLM_F_ACK, body, [](std::string_view /*entry*/) {});
}

int socket::dump(std::uint16_t type, std::string_view body,
                 const std::function<void(std::string_view)>& on_entry) const {
  return exchange(type, NLM_F_DUMP, body, on_entry);
}

int socket::exchange(std::uint16_t type, int flags, std::string_view body,
                     const std::function<void(std::string_view)>& on_entry) const {
  nlmsghdr header{.nlmsg_len = static_cast<std::uint32_t>(sizeof header + body.size()),
                  .nlmsg_type = type,
                  .nlmsg_flags = static_cast<std::uint16_t>(flags | NLM_F_REQUEST)};
  if (!socket_.write(raw_bytes(header).append(body))) return errno;

  std::array<char, 32768> block;  // the most that the kernel puts into one datagram
  for (;;) {
    const auto size = recv(socket_.get(), block.data(), block.size(), 0);
    if (size < 0) return errno;
    std::string_view messages(block.data(), static_cast<std::size_t>(size));
    while (messages.size() >= sizeof header) {
      std::memcpy(&header, messages.data(), sizeof header);
      const auto entry = take_front(messages, NLMSG_ALIGN(header.nlmsg_len)).substr(sizeof header);
      if (header.nlmsg_type == NLMSG_ERROR || header.nlmsg_type == NLMSG_DONE) {
        int negative_error = 0;
        std::memcpy(&negative_error, entry.data(), std::min(entry.size(), sizeof negative_error));
        return -negative_error;
      }
      on_entry(entry);
    }
  }
}

}  // namespace interlink::netlink
