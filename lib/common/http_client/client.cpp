#include "common/http_client/client.hpp"

#include <algorithm>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>

#include "common/util/ip_range.hpp"

namespace interlink::http_client {
namespace {

namespace beast_http = boost::beast::http;
using response_parser = beast_http::response_parser<beast_http::buffer_body>;

constexpr std::uint32_t max_header = 64 << 10;

std::string request_text(std::string_view method, std::string_view target, const header_list& headers) {
  auto text = cat(method, " ", target, " HTTP/1.1\r\n");
  for (const auto& [name, value] : headers) text += cat(name, ": ", value, "\r\n");
  return text + "\r\n";
}

/// A default port is left out, since a signed URL may cover this header.
std::string host_header(const url& where) {
  const auto text = authority(where);
  const bool is_default = where.port == (where.secure ? 443 : 80);
  return is_default ? text.substr(0, text.rfind(':')) : text;
}

bool has_header(const request& asked, std::string_view name) {
  return std::ranges::any_of(asked.headers, [name](const auto& header) { return lowercase(header.first) == name; });
}

bool is_exempt(const url& where, std::string_view entry) {
  if (entry == "*" || entry == authority(where)) return true;
  if (const auto range = ip_range::parse(entry)) return range->contains(where.host);
  entry.remove_prefix(std::min(entry.find_first_not_of("*."), entry.size()));
  return ("." + lowercase(where.host)).ends_with("." + lowercase(entry));
}

}  // namespace

/// Feeds Beast's parser from a connection, which is no Asio stream.
struct response::exchange {
  std::shared_ptr<io::connection> peer;
  instant deadline;
  duration max_silence;
  std::optional<response_parser> parser;
  std::string unparsed;

  /// False at the end of the stream.
  task<result<bool>> receive() {
    const auto patience = std::min(deadline, steady_now() + max_silence);
    peer->socket().close_at(patience);
    const auto bytes = co_await peer->read();
    if (bytes.empty() && steady_now() >= patience) co_return fail("no answer within the timeout", fault::unavailable);
    peer->socket().close_at(deadline);
    unparsed += bytes;
    co_return !bytes.empty();
  }

  /// Parses what it can of `unparsed`. False if that is not HTTP.
  bool parse() {
    boost::system::error_code error_message;
    unparsed.erase(0, parser->put(boost::asio::const_buffer(unparsed.data(), unparsed.size()), error_message));
    const bool waits = error_message == beast_http::error::need_more || error_message == beast_http::error::need_buffer;
    return !error_message || waits;
  }

  task<result<>> read_header(bool has_no_body) {
    parser.emplace();
    parser->header_limit(max_header);
    parser->body_limit(UINT64_MAX);
    parser->skip(has_no_body);
    for (;;) {
      if (!unparsed.empty() && !parse()) co_return fail("the answer is not HTTP");
      if (parser->is_header_done()) co_return result<>();
      const auto more = co_await receive();
      if (!more) co_return std::unexpected(more.error());
      if (!*more) co_return fail("the connection was closed without an answer");
    }
  }

  task<result<>> open_tunnel(url where, std::string login) {
    header_list headers{{"Host", authority(where)}};
    if (!login.empty()) headers.emplace_back("Proxy-Authorization", "Basic " + to_base64(login));
    co_await peer->write(request_text("CONNECT", authority(where), headers));
    const auto answered = co_await read_header(true);
    if (!answered) co_return fail("the proxy: " + answered.error().message, fault::unavailable);
    const auto status = parser->get().result_int();
    if (status != 200)
      co_return fail(cat("the proxy answered ", status, " for ", authority(where)), fault::unavailable);
    co_return result<>();
  }
};

response::response(std::unique_ptr<exchange> state) : state_(std::move(state)) {}
response::response(response&& other) noexcept = default;
response& response::operator=(response&& other) noexcept = default;
response::~response() = default;

task<result<response>> response::fetch(request asked) {
  const auto first_hop = asked.proxy.empty() ? asked.where : parse_url(asked.proxy);
  if (!first_hop) co_return fail("the proxy's address is not an HTTP URL");
  const auto patience = std::min(asked.deadline, steady_now() + asked.max_silence);
  const auto socket = co_await io::stream::connect(first_hop->host, first_hop->port, patience, asked.network);
  if (!socket)
    co_return fail(cat("cannot connect to ", authority(*first_hop), ": ", socket.error().message), fault::unavailable);
  const auto peer = std::make_shared<tls_connection>(*socket);

  result<> done;
  exchange with_proxy{peer, asked.deadline, asked.max_silence};
  if (!asked.proxy.empty()) done = co_await with_proxy.open_tunnel(asked.where, user_info(asked.proxy));
  socket->close_at(std::min(asked.deadline, steady_now() + asked.max_silence));
  if (done && asked.where.secure) done = co_await peer->start_tls(asked.where.host, asked.whom, asked.known);
  if (!done) co_return std::unexpected(done.error());
  if (!has_header(asked, "upgrade")) asked.headers.emplace_back("Connection", "close");
  co_return co_await fetch(peer, std::move(asked));
}

task<result<response>> response::fetch(std::shared_ptr<io::connection> peer, request asked) {
  const auto patience = std::min(asked.deadline, steady_now() + asked.max_silence);
  peer->socket().close_at(patience);
  auto state = std::make_unique<exchange>(std::move(peer), asked.deadline, asked.max_silence);
  if (!has_header(asked, "host")) asked.headers.emplace(asked.headers.begin(), "Host", host_header(asked.where));
  if (!asked.body.empty()) asked.headers.emplace_back("Content-Length", cat(asked.body.size()));
  const auto target = escape_illegal(asked.where.target.substr(0, asked.where.target.find('#')));
  co_await state->peer->write(request_text(asked.method, target, asked.headers) + asked.body);

  for (bool is_interim = true; is_interim;) {
    const auto done = co_await state->read_header(asked.method == "HEAD");
    if (!done) co_return std::unexpected(done.error());
    const auto status = state->parser->get().result_int();
    const bool switches = status == 101 && has_header(asked, "upgrade");
    is_interim = status / 100 == 1 && !switches && steady_now() < patience;
  }
  co_return response(std::move(state));
}

bool response::leaves_connection_open() const {
  return state_->parser->is_done() && state_->parser->keep_alive() && state_->unparsed.empty();
}

std::pair<std::shared_ptr<io::connection>, std::string> response::take_over() {
  state_->peer->socket().close_at(instant::max());
  return {state_->peer, std::move(state_->unparsed)};
}

unsigned response::status() const { return state_->parser->get().result_int(); }

std::string response::header(std::string_view name) const { return state_->parser->get()[name]; }

task<result<std::string>> response::read() {
  auto& self = *state_;
  auto& body = self.parser->get().body();
  while (!self.parser->is_done()) {
    const auto before = self.unparsed.size();
    std::string chunk(before, '\0');
    body.data = chunk.data();
    body.size = chunk.size();
    if (before > 0 && !self.parse()) co_return fail("the answer's body could not be read");
    chunk.resize(chunk.size() - body.size);
    if (!chunk.empty()) co_return chunk;
    if (self.unparsed.size() < before || self.parser->is_done()) continue;
    if (before > max_header) co_return fail("the answer's body could not be read");

    const auto more = co_await self.receive();
    if (!more) co_return std::unexpected(more.error());
    if (*more) continue;
    const bool ends_with_the_connection = self.parser->need_eof() && !self.peer->was_cut();
    if (ends_with_the_connection) break;
    co_return fail("the answer's body could not be read: the connection was cut");
  }
  co_return std::string();
}

task<result<std::string>> response::read_up_to(std::size_t limit) {
  std::string body;
  while (body.size() < limit) {
    const auto chunk = co_await read();
    if (!chunk) co_return chunk;
    if (chunk->empty()) break;
    body += *chunk;
  }
  co_return body.substr(0, limit);
}

bool is_loopback(std::string_view host) {
  return host == "localhost" || host == "::1" || ip_range::parse("127.0.0.0/8")->contains(host);
}

std::string proxy_for(const url& where, const std::function<std::string(const char*)>& variable) {
  const auto either = [&](const char* lower, const char* upper) {
    const auto value = variable(lower);
    return value.empty() ? variable(upper) : value;
  };
  if (is_loopback(where.host)) return {};
  for (const auto& entry : split(either("no_proxy", "NO_PROXY"), ", ")) {
    if (is_exempt(where, entry)) return {};
  }
  const auto proxy = where.secure ? either("https_proxy", "HTTPS_PROXY") : either("http_proxy", "HTTP_PROXY");
  return proxy.empty() || proxy.contains("://") ? proxy : "http://" + proxy;
}

}  // namespace interlink::http_client
