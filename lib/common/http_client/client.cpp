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
std::string host_header(const url& address) {
  const auto text = authority(address);
  const bool is_default = address.port == (address.secure ? 443 : 80);
  return is_default ? text.substr(0, text.rfind(':')) : text;
}

bool has_header(const request& to_send, std::string_view name) {
  return std::ranges::any_of(to_send.headers, [name](const auto& header) { return lowercase(header.first) == name; });
}

bool is_exempt(const url& address, std::string_view entry) {
  if (entry == "*" || entry == authority(address)) return true;
  if (const auto range = ip_range::parse(entry)) return range->contains(address.host);
  entry.remove_prefix(std::min(entry.find_first_not_of("*."), entry.size()));
  return ("." + lowercase(address.host)).ends_with("." + lowercase(entry));
}

}  // namespace

/// Feeds Beast's parser from a connection.
///
/// Beast's own async_read and async_write are not used. Measured with Boost 1.83, g++ 14 and -Os, they add 78 kB to a
/// static program and 4 s of CPU to the build, before the adapter that would make an Asio stream of our TLS.
struct response::exchange {
  std::shared_ptr<io::connection> peer;
  instant deadline;
  duration max_silence;
  std::optional<response_parser> parser;
  std::string unparsed;  // read from the connection, and not yet consumed by the parser

  /// False at the end of the stream.
  task<result<bool>> receive() {
    const auto timeout_at = std::min(deadline, steady_now() + max_silence);
    peer->socket().close_at(timeout_at);
    const auto bytes = co_await peer->read();
    if (bytes.empty() && steady_now() >= timeout_at) co_return fail("no answer within the timeout", fault::unavailable);
    peer->socket().close_at(deadline);
    unparsed += bytes;
    co_return !bytes.empty();
  }

  /// Parses what it can of `unparsed`. False if that is not HTTP.
  bool parse() {
    boost::system::error_code failure;
    unparsed.erase(0, parser->put(boost::asio::const_buffer(unparsed.data(), unparsed.size()), failure));
    const bool needs_more = failure == beast_http::error::need_more || failure == beast_http::error::need_buffer;
    return !failure || needs_more;
  }

  task<result<>> read_header(bool has_no_body) {
    parser.emplace();
    parser->header_limit(max_header);
    parser->body_limit(UINT64_MAX);
    parser->skip(has_no_body);
    for (;;) {
      if (!unparsed.empty() && !parse()) co_return fail(std::string(not_http));
      if (parser->is_header_done()) co_return result<>();
      const auto more = co_await receive();
      if (!more) co_return std::unexpected(more.error());
      if (!*more) co_return fail("the connection was closed without an answer");
    }
  }

  task<result<>> open_tunnel(url address, std::string login) {
    header_list headers{{"Host", authority(address)}};
    if (!login.empty()) headers.emplace_back("Proxy-Authorization", "Basic " + to_base64(login));
    co_await peer->write(request_text("CONNECT", authority(address), headers));
    const auto header = co_await read_header(true);
    if (!header) co_return fail("the proxy: " + header.error().message, fault::unavailable);
    const auto status = parser->get().result_int();
    if (status != 200)
      co_return fail(cat("the proxy header ", status, " for ", authority(address)), fault::unavailable);
    co_return result<>();
  }
};

response::response(std::unique_ptr<exchange> state) : state_(std::move(state)) {}
response::response(response&& other) noexcept = default;
response& response::operator=(response&& other) noexcept = default;
response::~response() = default;

task<result<response>> response::fetch(request to_send) {
  const auto first_hop = to_send.proxy.empty() ? to_send.where : parse_url(to_send.proxy);
  if (!first_hop) co_return fail("the proxy's address is not an HTTP URL");
  const auto timeout_at = std::min(to_send.deadline, steady_now() + to_send.max_silence);
  const auto socket = co_await io::stream::connect(first_hop->host, first_hop->port, timeout_at, to_send.network);
  if (!socket)
    co_return fail(cat("cannot connect to ", authority(*first_hop), ": ", socket.error().message), fault::unavailable);
  const auto peer = std::make_shared<tls_connection>(*socket);

  result<> done;
  exchange with_proxy{peer, to_send.deadline, to_send.max_silence};
  if (!to_send.proxy.empty()) done = co_await with_proxy.open_tunnel(to_send.where, user_info(to_send.proxy));
  socket->close_at(std::min(to_send.deadline, steady_now() + to_send.max_silence));
  if (done && to_send.where.secure) done = co_await peer->start_tls(to_send.where.host, to_send.whom, to_send.known);
  if (!done) co_return std::unexpected(done.error());
  if (!has_header(to_send, "upgrade")) to_send.headers.emplace_back("Connection", "close");
  co_return co_await fetch(peer, std::move(to_send));
}

task<result<response>> response::fetch(std::shared_ptr<io::connection> peer, request to_send) {
  const auto timeout_at = std::min(to_send.deadline, steady_now() + to_send.max_silence);
  peer->socket().close_at(timeout_at);
  auto state = std::make_unique<exchange>(std::move(peer), to_send.deadline, to_send.max_silence);
  if (!has_header(to_send, "host"))
    to_send.headers.emplace(to_send.headers.begin(), "Host", host_header(to_send.where));
  if (!to_send.body.empty()) to_send.headers.emplace_back("Content-Length", cat(to_send.body.size()));
  const auto target = escape_illegal(to_send.where.target.substr(0, to_send.where.target.find('#')));
  co_await state->peer->write(request_text(to_send.method, target, to_send.headers) + to_send.body);

  for (bool is_interim = true; is_interim;) {
    const auto done = co_await state->read_header(to_send.method == "HEAD");
    if (!done) co_return std::unexpected(done.error());
    const auto status = state->parser->get().result_int();
    const bool switches = status == 101 && has_header(to_send, "upgrade");
    is_interim = status / 100 == 1 && !switches && steady_now() < timeout_at;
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

void response::set_deadline(instant deadline) {
  state_->deadline = deadline;
  state_->peer->socket().close_at(deadline);
}

unsigned response::status() const { return state_->parser->get().result_int(); }

std::string response::header(std::string_view name) const { return state_->parser->get()[name]; }

std::string response::list_header(std::string_view name) const {
  strings values;
  for (auto [line, end] = state_->parser->get().equal_range(name); line != end; ++line)
    values.emplace_back(line->value());
  return join(values, ", ");
}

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

std::string proxy_for(const url& address, const std::function<std::string(const char*)>& variable) {
  const auto either = [&](const char* lower, const char* upper) {
    const auto value = variable(lower);
    return value.empty() ? variable(upper) : value;
  };
  if (is_loopback(address.host)) return {};
  for (const auto& entry : split(either("no_proxy", "NO_PROXY"), ", ")) {
    if (is_exempt(address, entry)) return {};
  }
  const auto proxy = address.secure ? either("https_proxy", "HTTPS_PROXY") : either("http_proxy", "HTTP_PROXY");
  const bool lacks_scheme = !proxy.empty() && !proxy.contains("://");
  return lacks_scheme ? "http://" + proxy : proxy;
}

}  // namespace interlink::http_client
