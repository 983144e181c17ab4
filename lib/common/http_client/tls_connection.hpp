#pragma once

#include "common/http_client/identity.hpp"
#include "common/io/connection.hpp"

namespace interlink::http_client {

/// Which certificates a TLS client accepts.
enum class trust : std::uint8_t {
  anyone,       // as the kubelet's probes do
  authorities,  // those of SSL_CERT_FILE and SSL_CERT_DIR, or else the machine's
};

/// Certificates, as PEM text, that a client has been given beforehand.
struct pins {
  std::string server;       // trusted whatever its name and its dates
  std::string authorities;  // in place of the machine's
};

/// A runner's connection, which can be switched to TLS.
///
/// This is Mbed TLS, and not asio::ssl, because OpenSSL would add 6 MB to the runner that every job carries.
class tls_connection final : public io::connection {
 public:
  explicit tls_connection(io::stream socket);
  ~tls_connection() override;

  /// Fails with `fault::malformed` if the peer answers in plain HTTP.
  task<result<>> start_tls(std::string host, trust policy, pins pinned_pem = {});
  /// TLS 1.3 between equals, each of which trusts the other's certificate and no other.
  task<result<>> start_mutual_tls(bool is_server, identity own, std::string peers_certificate);
  task<bool> write(std::string bytes) override;
  task<std::string> read() override;
  /// As in Go, TLS may end between two records without close_notify, which many servers leave out.
  [[nodiscard]] bool was_cut() const override;

 private:
  struct tls_session;

  /// After a call of the library that returned `code`, moves the bytes that it waits for. False if it cannot go on.
  task<bool> exchange_records(int code);
  /// Returns the library's last code, which is 0 if it has succeeded.
  task<int> handshake();

  std::unique_ptr<tls_session> tls_;
};

}  // namespace interlink::http_client
