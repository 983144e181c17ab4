#include "probe/http.hpp"

#include <algorithm>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "probe/tls.hpp"

namespace interlink::probe {
namespace {

constexpr std::size_t max_body = 10 << 10;
constexpr int max_redirects = 10;

http_answer no_answer(grade result, std::string message) { return {.problem = {result, std::move(message)}}; }

/// Reads a response as it arrives.
class response_reader {
 public:
  response_reader() { restart(); }

  /// Takes the next bytes, or none at the end of the stream. Returns the answer once it is known.
  std::optional<http_answer> take(std::string_view bytes, bool timed_out) {
    boost::system::error_code problem;
    unread_ += bytes;
    while (!unread_.empty() && !problem && !parser_->is_done()) {
      unread_.erase(0, parser_->put(boost::asio::const_buffer(unread_.data(), unread_.size()), problem));
      if (parser_->is_done() && parser_->get().result_int() / 100 == 1) restart();
    }
    if (problem == boost::beast::http::error::need_more) problem = {};
    const bool has_header = parser_->is_header_done();
    const bool whole = parser_->is_done() || parser_->get().body().size() + unread_.size() > max_body ||
                       (bytes.empty() && !timed_out && parser_->need_eof());
    if (has_header && whole)
      return http_answer{.status = parser_->get().result_int(), .location = parser_->get()["Location"]};
    if (!problem && !bytes.empty()) return std::nullopt;
    if (timed_out) return no_answer(grade::failure, "no answer within the timeout");
    if (has_header) return no_answer(grade::error, "the answer's body could not be read");
    return no_answer(grade::failure,
                     problem ? "the answer is not HTTP" : "the connection was closed without an answer");
  }

 private:
  /// The body is kept in a plain string that is not sized ahead by Content-Length.
  struct body : boost::beast::http::string_body {
    struct reader : boost::beast::http::string_body::reader {
      using boost::beast::http::string_body::reader::reader;
      static void init(const boost::optional<std::uint64_t>& /*length*/, boost::system::error_code& problem) {
        problem = {};
      }
    };
  };

  void restart() {
    parser_ = std::make_unique<boost::beast::http::response_parser<body>>();
    parser_->header_limit(64 << 10);
    parser_->body_limit(UINT64_MAX);
  }

  std::unique_ptr<boost::beast::http::response_parser<body>> parser_;
  std::string unread_;
};

task<http_answer> get_once(url where, std::string request, instant deadline) {
  const auto socket = co_await os::stream::connect(where.host, where.port, deadline);
  if (!socket) co_return http_answer{.problem = connect_failure(where, socket.error())};
  connection peer(*socket);
  if (where.secure && !co_await peer.start_tls(where.host)) {
    auto failed = no_answer(grade::failure, "the TLS handshake failed");
    failed.plain_text_peer = peer.answered_in_http();
    co_return failed;
  }
  co_await peer.write(std::move(request));
  for (response_reader response;;) {
    const auto bytes = co_await peer.read();
    if (auto answer = response.take(bytes, bytes.empty() && steady_now() >= deadline)) co_return std::move(*answer);
  }
}

/// Resolves "." and ".." in the path of a target.
std::string without_dots(std::string_view target) {
  auto path = target.substr(0, target.find('?'));
  const auto query = target.substr(path.size());
  std::string resolved;
  take_until(path, '/');
  for (bool last = false; !last;) {
    last = !path.contains('/');
    const auto segment = take_until(path, '/');
    const bool dots = segment == "." || segment == "..";
    if (segment == "..") resolved.erase(std::min(resolved.rfind('/'), resolved.size()));
    if (!dots || last) resolved.append("/").append(dots ? "" : segment);
  }
  return cat(resolved, query);
}

std::string escaped_target(std::string_view target) {
  std::string text;
  for (const char c : target.substr(0, target.find('#'))) {
    const auto byte = static_cast<unsigned char>(c);
    text += byte > ' ' && byte < 0x7f ? std::string(1, c) : "%" + to_hex(0x100U | byte).substr(1);
  }
  return text;
}

}  // namespace

std::string authority(const url& where) {
  return where.host.contains(':') ? cat("[", where.host, "]:", where.port) : cat(where.host, ":", where.port);
}

outcome connect_failure(const url& where, const error& cause) {
  return {grade::failure, cat("cannot connect to ", authority(where), ": ", cause.message)};
}

std::optional<url> follow(const url& base, std::string_view location) {
  auto next = base;
  if (const auto colon = location.find(':'); colon < location.find_first_of("/?")) {
    const auto scheme = lowercase(take_until(location, ':'));
    if ((scheme != "http" && scheme != "https") || !location.starts_with("//")) return std::nullopt;
    next.secure = scheme == "https";
  }
  if (!location.starts_with("//")) {
    const auto path = base.target.substr(0, base.target.find('?'));
    const auto kept = location.starts_with('?') ? path : path.substr(0, path.rfind('/') + 1);
    next.target = without_dots(location.starts_with('/') ? std::string(location) : cat(kept, location));
    return next;
  }
  auto host = location.substr(2, location.find_first_of("/?#", 2) - 2);
  const auto rest = location.substr(2 + host.size());
  next.target = cat(rest.starts_with('/') ? "" : "/", rest);
  next.port = next.secure ? 443 : 80;
  if (const auto colon = host.rfind(':'); colon != std::string_view::npos && !host.ends_with(']')) {
    next.port = to_number<std::uint16_t>(host.substr(colon + 1)).value_or(0);
    host = host.substr(0, colon);
  }
  next.host = host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
  if (next.port == 0 || next.host.empty()) return std::nullopt;
  return next;
}

std::string request_text(const url& where, const std::vector<kube::header>& headers, std::string_view agent) {
  auto text = cat("GET ", escaped_target(where.target), " HTTP/1.1\r\nConnection: close\r\n");
  const auto add_default = [&](std::string_view name, std::string_view value) {
    if (std::ranges::none_of(headers,
                             [&](const kube::header& each) { return lowercase(each.name) == lowercase(name); })) {
      text += cat(name, ": ", value, "\r\n");
    }
  };
  add_default("Host", authority(where));
  add_default("User-Agent", agent);
  add_default("Accept", "*/*");
  for (const auto& [name, value] : headers) {
    if (!value.empty() || lowercase(name) != "accept") text += cat(name, ": ", value, "\r\n");
  }
  return text + "\r\n";
}

task<http_answer> http_get(url where, std::vector<kube::header> headers, std::string agent, instant deadline) {
  for (int redirects = 0; redirects < max_redirects; ++redirects) {
    auto answer = co_await get_once(where, request_text(where, headers, agent), deadline);
    if (answer.status / 100 != 3 || answer.location.empty()) co_return answer;
    const auto next = follow(where, answer.location);
    if (!next) co_return no_answer(grade::failure, "the redirect's Location is not an HTTP URL");
    if (lowercase(next->host) != lowercase(where.host)) co_return answer;
    where = *next;
  }
  co_return no_answer(grade::failure, cat("stopped after ", max_redirects, " redirects"));
}

}  // namespace interlink::probe
