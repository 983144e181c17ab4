#include "cli/daemon_client.hpp"

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "common/io/stream.hpp"

namespace interlink::cli {
namespace {

constexpr std::uint64_t max_answer_bytes = 256 << 20;
constexpr std::size_t max_unparsed_bytes = 1 << 20;

/// Takes one answer as it arrives.
class answer_reader {
 public:
  answer_reader() { parser_.body_limit(max_answer_bytes); }

  /// Empty bytes mean that the connection has ended. False if they are not HTTP or the answer is cut short.
  bool feed(std::string_view bytes) {
    boost::system::error_code error_message;
    if (bytes.empty()) {
      if (parser_.is_header_done()) parser_.put_eof(error_message);
      return parser_.is_done() && !error_message;
    }
    unparsed_ += bytes;
    while (!error_message && !unparsed_.empty() && !parser_.is_done()) {
      unparsed_.erase(0, parser_.put(boost::asio::buffer(unparsed_), error_message));
    }
    return (!error_message || error_message == boost::beast::http::error::need_more) &&
           unparsed_.size() < max_unparsed_bytes;
  }

  [[nodiscard]] bool done() const { return parser_.is_done(); }
  /// 0 until the header is whole.
  [[nodiscard]] unsigned status() const { return parser_.is_header_done() ? parser_.get().result_int() : 0; }
  /// What has come since the last call, which no longer counts towards the limit.
  std::string take_body() {
    parser_.body_limit(max_answer_bytes);
    return std::exchange(parser_.get().body(), {});
  }

 private:
  boost::beast::http::response_parser<boost::beast::http::string_body> parser_;
  std::string unparsed_;
};

std::string refusal_words(unsigned status, const std::string& body) {
  const auto words = parse_json(body).and_then(
      [](const json::value& value) { return try_parse([&] { return field(value, "")["error"].required_text(); }); });
  return one_line(words.value_or(cat("the daemon answered ", status, ": ", body)), 2000);
}

}  // namespace

daemon_client::daemon_client(const config::settings& config)
    : socket_(config.socket), host_(config.address), port_(static_cast<std::uint16_t>(config.port)) {
  if (host_ == "0.0.0.0") host_ = "127.0.0.1";
  if (host_ == "::") host_ = "::1";
}

std::unexpected<error> daemon_client::unreachable(std::string_view cause) const {
  const auto place = socket_.empty() ? cat(host_, " port ", port_) : socket_;
  return fail(cat("no answer from the daemon at ", place, ": ", cause), fault::unavailable);
}

task<result<std::string>> daemon_client::call(request what) const {
  const auto deadline = steady_now() + what.limit;
  result<io::stream> connection;
  if (socket_.empty()) {
    connection = co_await io::stream::connect(host_, port_, deadline);
  } else {
    connection = io::stream::connect(socket_);
  }
  if (!connection) co_return unreachable(connection.error().message);
  connection->close_at(deadline);
  auto message = cat(what.method, " ", what.target, " HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n",
                     "Content-Type: application/json\r\nContent-Length: ", what.body.size(), "\r\n\r\n", what.body);
  // A request that is too large is refused before it is all sent, so a failed write may still have an answer.
  co_await connection->write(std::move(message));

  answer_reader answer;
  while (!answer.done()) {
    const auto bytes = co_await connection->read();
    if (!answer.feed(bytes))
      co_return unreachable(bytes.empty() ? "the connection ended or timed out" : "it is not HTTP");
    if (what.sink && answer.status() == 200) {
      connection->close_at(instant::max());
      what.sink(answer.take_body());
    }
  }
  if (answer.status() != 200) co_return fail(refusal_words(answer.status(), answer.take_body()), fault::rejected);
  co_return answer.take_body();
}

task<result<json::value>> daemon_client::get_json(std::string target) const {
  request what{.target = std::move(target)};
  const auto body = co_await call(std::move(what));
  co_return body.and_then([](const std::string& text) { return parse_json(text); });
}

}  // namespace interlink::cli
