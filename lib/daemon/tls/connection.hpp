#pragma once

#include "common/io/connection.hpp"
#include "daemon/tls/certificates.hpp"

struct ssl_st;
struct ssl_ctx_st;
struct x509_st;

/// The daemon's TLS. It is OpenSSL on the socket itself, and not asio::ssl, whose four buffers of 17 kB would be more
/// than all that an idle link may cost.
namespace interlink::tls {

/// One side's certificate, and the authorities that it trusts. Copies share it.
class context {
 public:
  /// `own` may be empty. With no `authorities`, the system's are used.
  static result<context> for_client(const identity& own, std::string_view authorities, bool verifies = true);
  /// A client that trusts the `pinned` certificate whatever its name and its dates, and others as `for_client` does.
  static result<context> for_pinned_server(std::string_view pinned, std::string_view authorities);
  /// Clients are asked for a certificate if there are `authorities`. One that has none, or a bad one, still connects.
  static result<context> for_server(const identity& own, std::string_view authorities = {});

 private:
  friend class connection;
  static result<context> make(const identity& own, std::string_view authorities);
  std::shared_ptr<ssl_ctx_st> settings_;
  std::shared_ptr<x509_st> pinned_;  // needed for as long as a handshake lasts
};

/// A TLS connection, as client or as server.
class connection final : public io::connection {
 public:
  /// The socket's deadline bounds these two.
  static task<result<std::shared_ptr<connection>>> connect(context settings, io::stream socket, std::string host);
  static task<result<std::shared_ptr<connection>>> accept(context settings, io::stream socket);

  connection(const context& settings, io::stream socket);
  ~connection() override;

  task<std::string> read() override;
  /// Only close_notify is an orderly end.
  [[nodiscard]] bool was_cut() const override;
  task<bool> write(std::string bytes) override;
  /// Nothing unless the peer has presented a certificate that one of the authorities signed.
  [[nodiscard]] std::optional<subject> peer() const;

 private:
  task<result<>> handshake();
  /// After a call that returned `code`, waits for what that lacked. False if it cannot go on.
  task<bool> await_socket(int code);
  /// Adds what has arrived to `bytes`, and returns what the library's last call did.
  int read_now(std::string& bytes);

  ssl_st* session_;
  bool has_close_notify_ = false;
};

}  // namespace interlink::tls
