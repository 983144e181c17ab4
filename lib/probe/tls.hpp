#pragma once

#include "os/stream.hpp"

struct ssl_st;

namespace interlink::probe {

/// A client connection that can be switched to TLS. The peer's certificate is not verified, as in the kubelet.
class connection {
 public:
  explicit connection(os::stream socket) : socket_(std::move(socket)) {}
  connection(const connection&) = delete;
  connection& operator=(const connection&) = delete;
  ~connection();

  task<bool> start_tls(std::string host);
  [[nodiscard]] bool answered_in_http() const { return answered_in_http_; }
  task<bool> write(std::string bytes);
  /// Empty at the end of the stream or on an error.
  task<std::string> read();

 private:
  task<bool> send_pending();
  /// After an OpenSSL call that returned `code`, moves the bytes that it waits for. False if it cannot go on.
  task<bool> serve(int code);

  os::stream socket_;
  ssl_st* tls_ = nullptr;
  bool answered_in_http_ = false;
};

}  // namespace interlink::probe
