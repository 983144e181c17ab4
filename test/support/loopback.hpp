#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>

#include "common/io/stream.hpp"

/// A listening TCP socket on an address of 127.0.0.0/8.
struct loopback_listener {
  explicit loopback_listener(const char* address = "127.0.0.1", std::uint16_t wanted_port = 0, int backlog = 16) {
    sockaddr_in where{.sin_family = AF_INET, .sin_port = htons(wanted_port), .sin_addr = {inet_addr(address)}};
    auto* const generic = reinterpret_cast<sockaddr*>(&where);
    socklen_t size = sizeof where;
    if (bind(socket.get(), generic, size) != 0 || listen(socket.get(), backlog) != 0)
      throw std::runtime_error("cannot listen on loopback");
    getsockname(socket.get(), generic, &size);
    port = ntohs(where.sin_port);
  }

  /// The caller's end of a new connection, and the listener's.
  [[nodiscard]] std::pair<interlink::io::stream, interlink::io::stream> connect() const {
    using namespace interlink;
    auto caller = io::run(io::stream::connect("127.0.0.1", port, steady_now() + 60s)).value();
    return {caller, io::stream(io::file(accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC)))};
  }

  interlink::io::file socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::uint16_t port = 0;
};

/// Runs the event loop until `holds` does. False if that takes a minute.
template <class Condition>
bool run_until(const Condition& holds) {
  using namespace interlink;
  for (const auto deadline = steady_now() + 60s; steady_now() < deadline; io::run(io::sleep_for(1ms))) {
    if (holds()) return true;
  }
  return false;
}
