#pragma once

#include "os/stream.hpp"

namespace interlink::web {

/// Whom a TLS client believes.
enum class trust : std::uint8_t {
  anyone,       // as the kubelet's probes do
  authorities,  // those of SSL_CERT_FILE and SSL_CERT_DIR, or else the machine's
};

/// A client's connection, which can be switched to TLS.
///
/// This is Mbed TLS, and not asio::ssl, because OpenSSL would add 6 MB to the runner that every job carries.
class connection {
 public:
  explicit connection(os::stream socket);
  connection(connection&& other) noexcept;
  connection& operator=(connection&& other) noexcept;
  ~connection();

  /// Fails with `fault::malformed` if the peer answers in plain HTTP.
  task<result<>> start_tls(std::string host, trust whom);
  task<bool> write(std::string bytes);
  /// Empty at the end of the stream or on an error.
  task<std::string> read();
  /// Ends every read and write at `deadline`, unless a later call moves it.
  void close_at(instant deadline) const { socket_.close_at(deadline); }

 private:
  struct tls_session;

  /// After a call of the library that returned `code`, moves the bytes that it waits for. False if it cannot go on.
  task<bool> exchange_records(int code);

  os::stream socket_;
  std::unique_ptr<tls_session> tls_;
};

}  // namespace interlink::web
