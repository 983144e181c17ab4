#include "common/probe/grpc.hpp"

#include <nghttp2/nghttp2.h>

namespace interlink::probe {
namespace {

// The two messages of the health protocol have one field each, which does not warrant a Protocol Buffers library.

/// Before each gRPC message: a byte that says whether it is compressed, and its length in four, big-endian.
constexpr std::size_t grpc_prefix_size = 5;
/// The tag of HealthCheckRequest.service: field 1, with a length.
constexpr std::string_view service_tag = "\x0a";
/// HealthCheckResponse.status, which is field 1, with the value SERVING.
constexpr std::string_view serving_status = "\x08\x01";
constexpr std::size_t max_grpc_response = 1024;

/// Seven bits to a byte, lowest first, with the top bit set on all but the last.
std::string protobuf_varint(std::size_t value) {
  std::string bytes;
  while (value >= 0x80) {
    bytes += static_cast<char>(value | 0x80);
    value >>= 7;
  }
  bytes += static_cast<char>(value);
  return bytes;
}

std::string health_request(std::string_view service) {
  const auto message = cat(service_tag, protobuf_varint(service.size()), service);
  std::string prefix(1, '\0');  // not compressed
  for (const int shift : {24, 16, 8, 0}) prefix += static_cast<char>(message.size() >> shift);
  return prefix + message;
}

bool says_serving(std::string_view response) {
  if (response.size() < grpc_prefix_size) return false;
  return response.substr(grpc_prefix_size).starts_with(serving_status);
}

std::string_view as_text(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

/// It points into `field`.
nghttp2_nv as_nghttp2_header(k8s::header& field) {
  return {.name = reinterpret_cast<std::uint8_t*>(field.name.data()),
          .value = reinterpret_cast<std::uint8_t*>(field.value.data()),
          .namelen = field.name.size(),
          .valuelen = field.value.size(),
          .flags = NGHTTP2_NV_FLAG_NONE};
}

/// One call on an HTTP/2 session that does no IO of its own.
class health_call {
 public:
  health_call(std::string authority, std::string_view service) : request_(health_request(service)) {
    open_session();
    submit_request(std::move(authority));
  }
  health_call(const health_call&) = delete;
  health_call& operator=(const health_call&) = delete;
  ~health_call() { nghttp2_session_del(session_); }

  /// What is to be written to the socket now.
  std::string take_output() {
    std::string bytes;
    for (;;) {
      const std::uint8_t* data = nullptr;
      const auto size = nghttp2_session_mem_send(session_, &data);
      if (size <= 0) return bytes;
      bytes += as_text(data, static_cast<std::size_t>(size));
    }
  }

  /// Takes what was read from the socket, which is nothing once it has closed.
  void receive(std::string_view bytes) {
    const auto* const data = reinterpret_cast<const std::uint8_t*>(bytes.data());
    const auto used = nghttp2_session_mem_recv(session_, data, bytes.size());
    if (used <= 0) finished_ = true;
  }

  [[nodiscard]] bool finished() const { return finished_; }

  [[nodiscard]] outcome verdict() const {
    if (status_.empty()) return {grade::failure, "no gRPC answer within the timeout"};
    if (status_ != "0") return {grade::failure, "the health check failed with gRPC status " + one_line(status_, 8)};
    if (!says_serving(response_)) return {grade::failure, "the service is not SERVING"};
    return {grade::success};
  }

 private:
  void open_session() {
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_session_client_new(&session_, callbacks, this);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, nullptr, 0);
  }

  void submit_request(std::string authority) {
    std::vector<k8s::header> fields{{":method", "POST"},
                                    {":scheme", "http"},
                                    {":path", "/grpc.health.v1.Health/Check"},
                                    {":authority", std::move(authority)},
                                    {"content-type", "application/grpc"},
                                    {"te", "trailers"},
                                    {"user-agent", "kube-probe/1.34"}};
    std::vector<nghttp2_nv> headers;
    for (auto& field : fields) headers.push_back(as_nghttp2_header(field));
    const nghttp2_data_provider body{.source = {}, .read_callback = read_request};
    nghttp2_submit_request(session_, nullptr, headers.data(), headers.size(), &body, nullptr);
  }

  // nghttp2's callbacks, whose `user` is the call.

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
    auto& response = self(user).response_;
    if (response.size() < max_grpc_response) response += as_text(data, size);
    return 0;
  }

  static int on_close(nghttp2_session* /*session*/, std::int32_t /*stream*/, std::uint32_t /*code*/, void* user) {
    self(user).finished_ = true;
    return 0;
  }

  nghttp2_session* session_ = nullptr;
  std::string request_;  // what is still to be sent
  std::string response_;
  std::string status_;  // the trailer grpc-status
  bool finished_ = false;
};

}  // namespace

task<outcome> check_health(io::stream socket, std::string authority, std::string service) {
  health_call call(std::move(authority), service);
  while (!call.finished()) {
    co_await socket.write(call.take_output());
    const auto bytes = co_await socket.read();
    call.receive(bytes);
  }
  co_return call.verdict();
}

}  // namespace interlink::probe
