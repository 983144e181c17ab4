#pragma once

#include "common/io/stream.hpp"

namespace interlink::io {

/// A connection's bytes. This class passes them as they are, and those that derive from it put TLS in between.
/// One reader and one writer may work at a time, and each must keep the connection alive.
class connection {
 public:
  explicit connection(stream socket) : socket_(std::move(socket)) {}
  connection(const connection&) = delete;
  connection& operator=(const connection&) = delete;
  virtual ~connection() = default;

  /// The next bytes; empty at the end of the stream or on an error.
  virtual task<std::string> read() { return socket_.read(); }
  /// After an empty read: whether anything but the peer's orderly end caused it.
  [[nodiscard]] virtual bool was_cut() const { return socket_.was_cut(); }
  virtual task<bool> write(std::string bytes) { return socket_.write(std::move(bytes)); }

  /// For closing it, now or at a deadline.
  [[nodiscard]] const stream& socket() const { return socket_; }

 private:
  stream socket_;
};

}  // namespace interlink::io
