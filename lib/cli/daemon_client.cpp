#include "cli/daemon_client.hpp"

#include "common/http_client/client.hpp"

namespace interlink::cli {
namespace {

constexpr std::size_t max_body_bytes = 256 << 20;
/// A log that is followed may be silent for any time.
constexpr duration unlimited_silence = std::chrono::years(100);

std::string rejection_message(unsigned status, const std::string& body) {
  const auto message = parse_json(body).and_then(
      [](const json::value& value) { return try_parse([&] { return field(value, "")["error"].required_text(); }); });
  return one_line(message.value_or(cat("the daemon answered ", status, ": ", body)), 2000);
}

http_client::request to_http(const daemon_client::request& to_send, instant deadline) {
  return {.where = {.host = "localhost", .port = 80, .target = to_send.target},
          .method = to_send.method,
          .headers = {{"Connection", "close"}, {"Content-Type", "application/json"}},
          .body = to_send.body,
          .deadline = deadline,
          .max_silence = unlimited_silence};
}

std::string_view cause_of(const error& failure) {
  if (failure.message == http_client::not_http) return "it is not HTTP";
  return "the connection ended or timed out";
}

}  // namespace

daemon_client::daemon_client(const config::settings& config)
    : socket_(config.socket), host_(config.address), port_(static_cast<std::uint16_t>(config.port)) {
  if (host_ == "0.0.0.0") host_ = "127.0.0.1";
  if (host_ == "::") host_ = "::1";
}

std::unexpected<error> daemon_client::unreachable(std::string_view cause) const {
  const auto address = socket_.empty() ? cat(host_, " port ", port_) : socket_;
  return fail(cat("no answer from the daemon at ", address, ": ", cause), fault::unavailable);
}

task<result<std::string>> daemon_client::call(request to_send) const {
  const auto deadline = steady_now() + to_send.limit;
  result<io::stream> connection;
  if (socket_.empty()) {
    connection = co_await io::stream::connect(host_, port_, deadline);
  } else {
    connection = io::stream::connect(socket_);
  }
  if (!connection) co_return unreachable(connection.error().message);

  auto message = to_http(to_send, deadline);
  const auto peer = std::make_shared<io::connection>(*connection);
  auto response = co_await http_client::response::fetch(peer, std::move(message));
  if (!response) co_return unreachable(cause_of(response.error()));

  const bool is_success = response->status() == 200;
  const bool is_streamed = is_success && to_send.sink;
  if (is_streamed) response->set_deadline(instant::max());
  std::string body;
  for (;;) {
    const auto chunk = co_await response->read();
    if (!chunk) co_return unreachable(cause_of(chunk.error()));
    if (chunk->empty()) break;
    if (is_streamed) {
      to_send.sink(*chunk);
    } else {
      body += *chunk;
    }
    if (body.size() > max_body_bytes) co_return unreachable("its answer is longer than 256 MiB");
  }
  if (!is_success) co_return fail(rejection_message(response->status(), body), fault::rejected);
  co_return body;
}

task<result<json::value>> daemon_client::get_json(std::string target) const {
  request to_send{.target = std::move(target)};
  const auto body = co_await call(std::move(to_send));
  co_return body.and_then([](const std::string& text) { return parse_json(text); });
}

}  // namespace interlink::cli
