#include "probe/tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/network.hpp"

namespace interlink::probe {
namespace {

SSL_CTX* client_context() {
  // A static program cannot load the providers that the machine's OpenSSL configuration may name.
  static SSL_CTX* const context = [] {
    OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
    return SSL_CTX_new(TLS_client_method());
  }();
  return context;
}

}  // namespace

connection::~connection() { SSL_free(tls_); }

task<bool> connection::send_pending() {
  std::string bytes(BIO_ctrl_pending(SSL_get_wbio(tls_)), '\0');
  BIO_read(SSL_get_wbio(tls_), bytes.data(), static_cast<int>(bytes.size()));
  co_return co_await socket_.write(std::move(bytes));
}

task<bool> connection::serve(int code) {
  const bool wants_more = SSL_get_error(tls_, code) == SSL_ERROR_WANT_READ;
  ERR_clear_error();
  if (!wants_more) co_return false;
  co_await send_pending();
  const auto bytes = co_await socket_.read();
  answered_in_http_ = bytes.starts_with("HTTP/");
  co_return BIO_write(SSL_get_rbio(tls_), bytes.data(), static_cast<int>(bytes.size())) > 0;
}

task<bool> connection::start_tls(std::string host) {
  tls_ = SSL_new(client_context());
  if (tls_ == nullptr) co_return false;
  SSL_set_bio(tls_, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  if (!network::parse(host)) SSL_set_tlsext_host_name(tls_, host.c_str());
  for (;;) {
    const int code = SSL_connect(tls_);
    if (code == 1) co_return true;
    if (!co_await serve(code)) co_return false;
  }
}

task<bool> connection::write(std::string bytes) {
  if (tls_ == nullptr) co_return co_await socket_.write(std::move(bytes));
  SSL_write(tls_, bytes.data(), static_cast<int>(bytes.size()));
  co_return co_await send_pending();
}

task<std::string> connection::read() {
  if (tls_ == nullptr) co_return co_await socket_.read();
  for (std::string bytes(16384, '\0');;) {
    const int count = SSL_read(tls_, bytes.data(), static_cast<int>(bytes.size()));
    if (count > 0) co_return bytes.substr(0, static_cast<std::size_t>(count));
    if (!co_await serve(count)) co_return std::string();
  }
}

}  // namespace interlink::probe
