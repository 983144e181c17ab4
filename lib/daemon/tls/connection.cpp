#include "daemon/tls/connection.hpp"

#include <openssl/ssl.h>

#include <array>

#include "common/util/ip_range.hpp"
#include "daemon/tls/openssl.hpp"

namespace interlink::tls {
namespace {

constexpr std::size_t max_record = 16 << 10;
constexpr std::size_t max_read_bytes = 16 * max_record;
/// The library frees it whenever it is empty.
constexpr std::size_t read_buffer_bytes = 7 * max_record;

result<> use_identity(SSL_CTX* settings, const identity& own) {
  const auto chain = read_certificates(own.certificate);
  if (chain.empty()) return fail("the certificate is not in PEM form");
  const auto key = read_key(own.key);
  if (!key) return fail("the key is not in PEM form, or has a pass phrase");
  if (SSL_CTX_use_certificate(settings, chain.front().get()) != 1) return library_failure("the certificate is unfit");
  for (const auto& each : std::span(chain).subspan(1)) SSL_CTX_add1_chain_cert(settings, each.get());
  const bool belong_together =
      SSL_CTX_use_PrivateKey(settings, key.get()) == 1 && SSL_CTX_check_private_key(settings) == 1;
  if (!belong_together) return library_failure("the key is not the certificate's");
  return {};
}

int accept_pinned_or_verify(X509_STORE_CTX* chain, void* pinned) {
  const bool is_pinned = X509_cmp(X509_STORE_CTX_get0_cert(chain), static_cast<X509*>(pinned)) == 0;
  return is_pinned || X509_verify_cert(chain) == 1 ? 1 : 0;
}

/// Gathers a session's records while it lasts. The library would make a call of the kernel for each, and an idle
/// connection is to hold no buffer.
class write_buffer {
 public:
  write_buffer(SSL* session, std::size_t payload_size) : session_(session), socket_(SSL_get_wbio(session)) {
    constexpr std::size_t max_size = 40 * max_record;
    auto* const buffer = BIO_new(BIO_f_buffer());
    if (buffer == nullptr) throw std::bad_alloc();
    BIO_set_write_buffer_size(buffer, static_cast<long>(std::min(payload_size + max_record, max_size)));
    BIO_up_ref(socket_);
    SSL_set0_wbio(session_, BIO_push(buffer, socket_));
  }
  write_buffer(const write_buffer&) = delete;
  write_buffer& operator=(const write_buffer&) = delete;
  ~write_buffer() {
    // This takes the socket, with its reference, out of the chain that the next call frees.
    BIO_pop(SSL_get_wbio(session_));
    SSL_set0_wbio(session_, socket_);
  }

 private:
  SSL* session_;
  BIO* socket_;
};

}  // namespace

result<context> context::make(const identity& own, std::string_view authorities) {
  context made;
  made.settings_ = std::shared_ptr<SSL_CTX>(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  auto* const settings = made.settings_.get();
  if (settings == nullptr) return library_failure("cannot set up TLS");
  SSL_CTX_set_min_proto_version(settings, TLS1_2_VERSION);
  SSL_CTX_set_mode(settings, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE);
  SSL_CTX_set_options(settings, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_session_cache_mode(settings, SSL_SESS_CACHE_OFF);
  // One call of the kernel then gives several records, in place of two calls for each.
  SSL_CTX_set_read_ahead(settings, 1);
  SSL_CTX_set_default_read_buffer_len(settings, read_buffer_bytes);
  SSL_CTX_set_num_tickets(settings, 0);
  // As in Go, any certificate of the bundle is trusted, be it a root or not.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(settings), X509_V_FLAG_PARTIAL_CHAIN);

  const auto trusted = read_certificates(authorities);
  if (!authorities.empty() && trusted.empty()) return fail("the certificate authority is not in PEM form");
  for (const auto& each : trusted) X509_STORE_add_cert(SSL_CTX_get_cert_store(settings), each.get());
  if (own == identity()) return made;
  return use_identity(settings, own).transform([&] { return made; });
}

result<context> context::for_client(const identity& own, std::string_view authorities, bool verifies) {
  auto made = make(own, authorities);
  if (!made) return made;
  if (authorities.empty()) SSL_CTX_set_default_verify_paths(made->settings_.get());
  SSL_CTX_set_verify(made->settings_.get(), verifies ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, nullptr);
  return made;
}

result<context> context::for_pinned_server(std::string_view pinned, std::string_view authorities) {
  auto made = for_client({}, authorities);
  if (!made || pinned.empty()) return made;
  auto chain = read_certificates(pinned);
  if (chain.empty()) return fail("the server's certificate is not in PEM form");
  made->pinned_ = std::move(chain.front());
  SSL_CTX_set_cert_verify_callback(made->settings_.get(), accept_pinned_or_verify, made->pinned_.get());
  return made;
}

result<context> context::for_server(const identity& own, std::string_view authorities) {
  if (own == identity()) return fail("there is no certificate");
  auto made = make(own, authorities);
  if (!made) return made;
  // The verdict is kept, and `peer` goes by it.
  const auto accept_any = [](int /*is_valid*/, X509_STORE_CTX* /*chain*/) { return 1; };
  if (!authorities.empty()) SSL_CTX_set_verify(made->settings_.get(), SSL_VERIFY_PEER, accept_any);
  // AES-128 is the quickest here. A runner is quickest with ChaCha20, and names that first.
  SSL_CTX_set_ciphersuites(made->settings_.get(),
                           "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
  SSL_CTX_set_options(made->settings_.get(), SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
  return made;
}

connection::connection(const context& settings, io::stream socket)
    : io::connection(std::move(socket)), session_(SSL_new(settings.settings_.get())) {
  if (session_ == nullptr) throw std::bad_alloc();
  SSL_set_fd(session_, this->socket().descriptor());
}

connection::~connection() { SSL_free(session_); }

task<result<std::shared_ptr<connection>>> connection::connect(context settings, io::stream socket, std::string host) {
  auto self = std::make_shared<connection>(settings, std::move(socket));
  SSL_set_connect_state(self->session_);
  SSL_set1_host(self->session_, host.c_str());
  if (!ip_range::parse(host)) SSL_set_tlsext_host_name(self->session_, host.c_str());
  const auto done = co_await self->handshake();
  const auto verdict = SSL_get_verify_result(self->session_);
  if (!done && verdict != X509_V_OK) {
    const auto* const why = X509_verify_cert_error_string(verdict);
    co_return fail(cat("the certificate of ", host, " is not trusted: ", why), fault::unavailable);
  }
  co_return done.transform([&] { return std::move(self); });
}

task<result<std::shared_ptr<connection>>> connection::accept(context settings, io::stream socket) {
  auto self = std::make_shared<connection>(settings, std::move(socket));
  SSL_set_accept_state(self->session_);
  const auto done = co_await self->handshake();
  co_return done.transform([&] { return std::move(self); });
}

task<bool> connection::await_socket(int code) {
  const int wanted = SSL_get_error(session_, code);
  if (wanted == SSL_ERROR_WANT_READ) co_return co_await socket().await_readable();
  if (wanted == SSL_ERROR_WANT_WRITE) co_return co_await socket().await_writable();
  co_return false;
}

// The library knows the socket by its number, which may be another's once it is closed. So each call checks first.
task<result<>> connection::handshake() {
  while (socket().is_open()) {
    ERR_clear_error();
    const int code = SSL_do_handshake(session_);
    if (code == 1) co_return result<>();
    if (!co_await await_socket(code)) break;
  }
  co_return library_failure("the TLS handshake failed");
}

int connection::read_now(std::string& bytes) {
  std::array<char, max_record> block;
  int count = 1;
  while (count > 0 && bytes.size() < max_read_bytes) {
    ERR_clear_error();
    count = SSL_read(session_, block.data(), block.size());
    if (std::cmp_equal(count, max_record)) bytes.reserve(max_read_bytes + max_record);
    if (count > 0) bytes.append(block.data(), static_cast<std::size_t>(count));
  }
  if (SSL_get_error(session_, count) == SSL_ERROR_ZERO_RETURN) has_close_notify_ = true;
  return count;
}

task<std::string> connection::read() {
  // Otherwise a fast writer could hold the loop.
  co_await io::yield();
  std::string bytes;
  while (socket().is_open()) {
    const int code = read_now(bytes);
    if (!bytes.empty()) break;
    if (!co_await await_socket(code)) break;
  }
  co_return bytes;
}

bool connection::was_cut() const { return !has_close_notify_; }

task<bool> connection::write(std::string bytes) {
  std::optional<write_buffer> buffer;
  if (bytes.size() > max_record) buffer.emplace(session_, bytes.size());
  for (std::size_t done = 0; done < bytes.size();) {
    if (!socket().is_open()) co_return false;
    ERR_clear_error();
    const int count = SSL_write(session_, bytes.data() + done, static_cast<int>(bytes.size() - done));
    if (count > 0) {
      done += static_cast<std::size_t>(count);
    } else if (!co_await await_socket(count)) {
      co_return false;
    }
  }
  while (buffer && socket().is_open()) {
    if (BIO_flush(SSL_get_wbio(session_)) > 0) co_return true;
    if (BIO_should_retry(SSL_get_wbio(session_)) == 0) break;
    co_await socket().await_writable();
  }
  co_return !buffer;
}

std::optional<subject> connection::peer() const {
  const auto* const presented = SSL_get0_peer_certificate(session_);
  if (presented == nullptr || SSL_get_verify_result(session_) != X509_V_OK) return std::nullopt;
  return subject_of(X509_get_subject_name(presented));
}

}  // namespace interlink::tls
