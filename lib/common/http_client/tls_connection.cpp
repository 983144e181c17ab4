#include "common/http_client/tls_connection.hpp"

#include <mbedtls/ssl.h>
#include <psa/crypto.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "common/io/system.hpp"
#include "common/util/ip_range.hpp"

namespace interlink::http_client {
namespace {

constexpr std::size_t max_record = 16 << 10;
constexpr std::size_t read_size = 64 << 10;
/// A busy peer is read this far in one turn of the loop, so that what answers it goes out together.
constexpr std::size_t max_received = 4 * read_size;

/// The same places as Go's, and so as Apptainer's.
mbedtls_x509_crt* certificate_authorities() {
  static mbedtls_x509_crt* const all = [] {
    auto* const found = new mbedtls_x509_crt;
    mbedtls_x509_crt_init(found);
    const strings bundles{io::variable("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt",
                          "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
    for (const auto& bundle : bundles) {
      if (io::exists(bundle)) mbedtls_x509_crt_parse_file(found, bundle.c_str());
    }
    for (const auto& directory : split(io::variable("SSL_CERT_DIR"), ":"))
      mbedtls_x509_crt_parse_path(found, directory.c_str());
    return found;
  }();
  return all;
}

void parse_pem(mbedtls_x509_crt& into, const std::string& pem) {
  if (!pem.empty()) mbedtls_x509_crt_parse(&into, reinterpret_cast<const unsigned char*>(pem.c_str()), pem.size() + 1);
}

int accept_pinned(void* pinned, mbedtls_x509_crt* presented, int depth, std::uint32_t* errors) {
  const auto& expected = static_cast<const mbedtls_x509_crt*>(pinned)->raw;
  const bool is_pinned =
      std::ranges::equal(std::span(expected.p, expected.len), std::span(presented->raw.p, presented->raw.len));
  if (depth == 0 && is_pinned) *errors = 0;
  return 0;
}

int accept_only_pinned(void* pinned, mbedtls_x509_crt* presented, int depth, std::uint32_t* errors) {
  *errors = MBEDTLS_X509_BADCERT_NOT_TRUSTED;
  return accept_pinned(pinned, presented, depth, errors);
}

std::string certificate_error(std::uint32_t flags) {
  std::array<char, 512> text{};
  mbedtls_x509_crt_verify_info(text.data(), text.size(), "", flags);
  return one_line(text.data());
}

}  // namespace

/// The library reads from `received` and writes to `unsent`, so that it never waits.
struct tls_connection::tls_session {
  mbedtls_ssl_config settings{};
  mbedtls_ssl_context context{};
  mbedtls_x509_crt pinned_peer{};
  mbedtls_x509_crt own_authorities{};
  mbedtls_x509_crt own_certificate{};
  mbedtls_pk_context own_key{};
  std::string received;
  std::size_t taken = 0;
  std::string unsent;
  int end_code = MBEDTLS_ERR_SSL_WANT_READ;  // until the library gives another cause for an empty read

  tls_session() {
    psa_crypto_init();
    mbedtls_ssl_config_init(&settings);
    mbedtls_ssl_init(&context);
  }
  tls_session(const tls_session&) = delete;
  tls_session& operator=(const tls_session&) = delete;
  ~tls_session() {
    mbedtls_ssl_free(&context);
    mbedtls_ssl_config_free(&settings);
    mbedtls_x509_crt_free(&pinned_peer);
    mbedtls_x509_crt_free(&own_authorities);
    mbedtls_x509_crt_free(&own_certificate);
    mbedtls_pk_free(&own_key);
  }

  bool set_up(const std::string& host, trust policy, const pins& pinned_pem) {
    mbedtls_ssl_config_defaults(&settings, MBEDTLS_SSL_IS_CLIENT, MBEDTLS_SSL_TRANSPORT_STREAM,
                                MBEDTLS_SSL_PRESET_DEFAULT);
    mbedtls_ssl_conf_rng(&settings, fill_randomly, nullptr);
    const bool verifies = policy == trust::authorities;
    mbedtls_ssl_conf_authmode(&settings, verifies ? MBEDTLS_SSL_VERIFY_REQUIRED : MBEDTLS_SSL_VERIFY_NONE);
    parse_pem(pinned_peer, pinned_pem.server);
    parse_pem(own_authorities, pinned_pem.authorities);
    mbedtls_ssl_conf_verify(&settings, accept_pinned, &pinned_peer);
    if (verifies)
      mbedtls_ssl_conf_ca_chain(&settings,
                                pinned_pem.authorities.empty() ? certificate_authorities() : &own_authorities, nullptr);
    if (mbedtls_ssl_setup(&context, &settings) != 0) return false;
    mbedtls_ssl_set_bio(&context, this, send, receive, nullptr);
    const bool needs_name = verifies || !ip_range::parse(host);
    return mbedtls_ssl_set_hostname(&context, needs_name ? host.c_str() : nullptr) == 0;
  }

  bool set_up_mutual(bool is_server, const identity& own, const std::string& peers_certificate) {
    static constexpr std::array quickest_suite{MBEDTLS_TLS1_3_CHACHA20_POLY1305_SHA256, 0};
    mbedtls_ssl_config_defaults(&settings, is_server ? MBEDTLS_SSL_IS_SERVER : MBEDTLS_SSL_IS_CLIENT,
                                MBEDTLS_SSL_TRANSPORT_STREAM, MBEDTLS_SSL_PRESET_DEFAULT);
    mbedtls_ssl_conf_rng(&settings, fill_randomly, nullptr);
    mbedtls_ssl_conf_min_tls_version(&settings, MBEDTLS_SSL_VERSION_TLS1_3);
    mbedtls_ssl_conf_ciphersuites(&settings, quickest_suite.data());
    mbedtls_ssl_conf_authmode(&settings, MBEDTLS_SSL_VERIFY_REQUIRED);
    parse_pem(pinned_peer, peers_certificate);
    mbedtls_ssl_conf_ca_chain(&settings, &pinned_peer, nullptr);
    mbedtls_ssl_conf_verify(&settings, accept_only_pinned, &pinned_peer);
    parse_pem(own_certificate, own.certificate);
    const auto* const key = reinterpret_cast<const unsigned char*>(own.key.c_str());
    if (mbedtls_pk_parse_key(&own_key, key, own.key.size() + 1, nullptr, 0, fill_randomly, nullptr) != 0) return false;
    if (mbedtls_ssl_conf_own_cert(&settings, &own_certificate, &own_key) != 0) return false;
    if (mbedtls_ssl_setup(&context, &settings) != 0) return false;
    mbedtls_ssl_set_bio(&context, this, send, receive, nullptr);
    return mbedtls_ssl_set_hostname(&context, nullptr) == 0;
  }

  /// Appends all that can be decrypted, and returns the code with which the library stopped.
  int read_received(std::string& bytes) {
    int code = end_code;
    if (code != MBEDTLS_ERR_SSL_WANT_READ) return code;
    // A record may have begun in the bytes before these.
    const auto most = max_record + received.size() - taken + 1;
    bytes.resize_and_overwrite(most, [&](char* room, std::size_t /*size*/) {
      std::size_t filled = 0;
      while ((code = mbedtls_ssl_read(&context, reinterpret_cast<unsigned char*>(room + filled), most - filled)) > 0)
        filled += static_cast<std::size_t>(code);
      return filled;
    });
    return code;
  }

  static int send(void* session, const unsigned char* bytes, std::size_t count) {
    static_cast<tls_session*>(session)->unsent.append(reinterpret_cast<const char*>(bytes), count);
    return static_cast<int>(count);
  }

  static int receive(void* session, unsigned char* bytes, std::size_t count) {
    auto& self = *static_cast<tls_session*>(session);
    const auto copied = self.received.copy(reinterpret_cast<char*>(bytes), count, self.taken);
    self.taken += copied;
    return copied > 0 ? static_cast<int>(copied) : MBEDTLS_ERR_SSL_WANT_READ;
  }
};

tls_connection::tls_connection(io::stream socket) : connection(std::move(socket)) {}
tls_connection::~tls_connection() = default;

task<bool> tls_connection::exchange_records(int code) {
  if (code != MBEDTLS_ERR_SSL_WANT_READ) co_return false;
  if (!tls_->unsent.empty()) co_await socket().write(std::exchange(tls_->unsent, {}));
  if (tls_->taken < tls_->received.size()) co_return true;
  tls_->received = co_await socket().read(read_size);
  for (auto size = tls_->received.size(); size == read_size && tls_->received.size() < max_received;) {
    tls_->received.reserve(max_received);
    const auto more = socket().read_now(read_size).value_or("");
    tls_->received += more;
    size = more.size();
  }
  tls_->taken = 0;
  co_return !tls_->received.empty();
}

task<int> tls_connection::handshake() {
  for (;;) {
    const int code = mbedtls_ssl_handshake(&tls_->context);
    if (code == 0) co_return code;
    const bool can_continue = co_await exchange_records(code);
    if (!can_continue || tls_->received.starts_with("HTTP/")) co_return code;
  }
}

task<result<>> tls_connection::start_mutual_tls(bool is_server, identity own, std::string peers_certificate) {
  tls_ = std::make_unique<tls_session>();
  if (!tls_->set_up_mutual(is_server, own, peers_certificate)) co_return fail("TLS could not be set up");
  const int code = co_await handshake();
  if (code != 0) co_return fail("the TLS handshake failed", fault::unavailable);
  // The client's last records would otherwise wait for its first write.
  co_await socket().write(std::exchange(tls_->unsent, {}));
  co_return result<>();
}

task<result<>> tls_connection::start_tls(std::string host, trust policy, pins pinned_pem) {
  tls_ = std::make_unique<tls_session>();
  if (!tls_->set_up(host, policy, pinned_pem)) co_return fail("TLS could not be set up");
  const int code = co_await handshake();
  if (tls_->received.starts_with("HTTP/")) co_return fail("the TLS handshake was answered in HTTP", fault::malformed);
  if (code == 0) co_return result<>();
  if (code != MBEDTLS_ERR_X509_CERT_VERIFY_FAILED) co_return fail("the TLS handshake failed", fault::unavailable);
  const auto error_message = certificate_error(mbedtls_ssl_get_verify_result(&tls_->context));
  co_return fail(cat("the certificate of ", host, " is not trusted: ", error_message), fault::forbidden);
}

task<bool> tls_connection::write(std::string bytes) {
  if (!tls_) co_return co_await socket().write(std::move(bytes));
  tls_->unsent.reserve(tls_->unsent.size() + bytes.size() + (bytes.size() / 64) + 64);
  for (std::size_t done = 0; done < bytes.size();) {
    const auto* const rest = reinterpret_cast<const unsigned char*>(bytes.data()) + done;
    const int count = mbedtls_ssl_write(&tls_->context, rest, bytes.size() - done);
    if (count <= 0) co_return false;
    done += static_cast<std::size_t>(count);
  }
  co_return co_await socket().write(std::exchange(tls_->unsent, {}));
}

task<std::string> tls_connection::read() {
  if (!tls_) co_return co_await socket().read();
  for (;;) {
    std::string bytes;
    const int code = tls_->read_received(bytes);
    if (code != MBEDTLS_ERR_SSL_WANT_READ && tls_->end_code == MBEDTLS_ERR_SSL_WANT_READ) tls_->end_code = code;
    if (!bytes.empty()) co_return bytes;
    if (!co_await exchange_records(tls_->end_code)) co_return std::string();
  }
}

bool tls_connection::was_cut() const {
  if (!tls_) return socket().was_cut();
  if (tls_->end_code == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY) return false;
  const bool is_within_a_record = tls_->context.MBEDTLS_PRIVATE(in_left) != 0;
  return tls_->end_code != MBEDTLS_ERR_SSL_WANT_READ || is_within_a_record || socket().was_cut();
}

}  // namespace interlink::http_client
