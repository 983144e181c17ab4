#include "probe/grpc.hpp"

#include <nghttp2/nghttp2.h>

#include <cstring>

namespace interlink::probe {
namespace {

/// A HealthCheckRequest in gRPC's framing: a flag, a length, and the service as field 1.
std::string health_request(std::string_view service) {
  std::string message = "\x0a";
  auto length = service.size();
  for (; length >= 0x80; length >>= 7) message += static_cast<char>(length | 0x80);
  message.append(1, static_cast<char>(length)).append(service);
  return cat(std::string{0, 0, 0, static_cast<char>(message.size() >> 8), static_cast<char>(message.size())}, message);
}

std::string_view as_text(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

/// One call on an HTTP/2 session that does no IO of its own.
class health_call {
 public:
  health_call(std::string authority, std::string_view service) : request_(health_request(service)) {
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_session_client_new(&session_, callbacks, this);
    nghttp2_session_callbacks_del(callbacks);

    std::vector<kube::header> fields{{":method", "POST"},
                                     {":scheme", "http"},
                                     {":path", "/grpc.health.v1.Health/Check"},
                                     {":authority", std::move(authority)},
                                     {"content-type", "application/grpc"},
                                     {"te", "trailers"},
                                     {"user-agent", "kube-probe/1.34"}};
    std::vector<nghttp2_nv> headers;
    for (auto& [name, value] : fields) {
      headers.push_back({reinterpret_cast<std::uint8_t*>(name.data()), reinterpret_cast<std::uint8_t*>(value.data()),
                         name.size(), value.size(), NGHTTP2_NV_FLAG_NONE});
    }
    const nghttp2_data_provider body{.source = {}, .read_callback = read_request};
    nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, nullptr, 0);
    nghttp2_submit_request(session_, nullptr, headers.data(), headers.size(), &body, nullptr);
  }
  health_call(const health_call&) = delete;
  health_call& operator=(const health_call&) = delete;
  ~health_call() { nghttp2_session_del(session_); }

  std::string to_send() {
    std::string bytes;
    const std::uint8_t* data = nullptr;
    for (ssize_t size = 0; (size = nghttp2_session_mem_send(session_, &data)) > 0;)
      bytes += as_text(data, static_cast<std::size_t>(size));
    return bytes;
  }

  /// Whether the call goes on.
  bool received(std::string_view bytes) {
    const auto used =
        nghttp2_session_mem_recv(session_, reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
    return used > 0 && !closed_;
  }

  [[nodiscard]] outcome verdict() const {
    if (status_.empty()) return {grade::failure, "no gRPC answer within the timeout"};
    if (status_ != "0") return {grade::failure, "the health check failed with gRPC status " + one_line(status_, 8)};
    // After the five bytes of framing: field 1, with the value SERVING.
    if (response_.size() >= 7 && response_.substr(5, 2) == "\x08\x01") return {};
    return {grade::failure, "the service is not SERVING"};
  }

 private:
  static health_call& self(void* user) { return *static_cast<health_call*>(user); }

  static ssize_t read_request(nghttp2_session* /*session*/, std::int32_t /*stream*/, std::uint8_t* buffer,
                              std::size_t room, std::uint32_t* flags, nghttp2_data_source* /*source*/, void* user) {
    auto& rest = self(user).request_;
    const auto count = rest.copy(reinterpret_cast<char*>(buffer), room);
    rest.erase(0, count);
    if (rest.empty()) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return static_cast<ssize_t>(count);
  }

  static int on_header(nghttp2_session* /*session*/, const nghttp2_frame* /*frame*/, const std::uint8_t* name,
                       std::size_t name_size, const std::uint8_t* value, std::size_t value_size, std::uint8_t /*flags*/,
                       void* user) {
    if (as_text(name, name_size) == "grpc-status") self(user).status_ = as_text(value, value_size);
    return 0;
  }

  static int on_data(nghttp2_session* /*session*/, std::uint8_t /*flags*/, std::int32_t /*stream*/,
                     const std::uint8_t* data, std::size_t size, void* user) {
    if (self(user).response_.size() < 1024) self(user).response_ += as_text(data, size);
    return 0;
  }

  static int on_close(nghttp2_session* /*session*/, std::int32_t /*stream*/, std::uint32_t /*code*/, void* user) {
    self(user).closed_ = true;
    return 0;
  }

  nghttp2_session* session_ = nullptr;
  std::string request_;
  std::string response_;
  std::string status_;
  bool closed_ = false;
};

}  // namespace

task<outcome> check_health(os::stream socket, std::string authority, std::string service) {
  health_call call(std::move(authority), service);
  for (bool going = true; going;) {
    co_await socket.write(call.to_send());
    going = call.received(co_await socket.read());
  }
  co_return call.verdict();
}

}  // namespace interlink::probe
