#include "http/server.hpp"

#include <poll.h>
#include <sys/stat.h>

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/http/status.hpp>
#include <set>

#include "base/log.hpp"
#include "http/reader.hpp"
#include "os/files.hpp"

namespace interlink::http {
namespace {

namespace asio = boost::asio;
using protocol = asio::generic::stream_protocol;
using executor = asio::io_context::executor_type;
using peer_socket = asio::basic_stream_socket<protocol, executor>;
using boost::system::error_code;

/// What a connection keeps between requests.
constexpr std::size_t kept_capacity = 8 << 10;

void write_head(std::string& out, const reply& answer, bool keep_alive, bool chunked) {
  const std::string_view reason = boost::beast::http::obsolete_reason(boost::beast::http::int_to_status(answer.status));
  out.assign("HTTP/1.1 ").append(std::to_string(answer.status)).append(" ").append(reason);
  out.append("\r\nContent-Type: ").append(answer.content_type);
  if (!answer.more) out.append("\r\nContent-Length: ").append(std::to_string(answer.body.size()));
  if (chunked) out.append("\r\nTransfer-Encoding: chunked");
  if (!answer.allow.empty()) out.append("\r\nAllow: ").append(answer.allow);
  out.append(keep_alive ? "\r\n\r\n" : "\r\nConnection: close\r\n\r\n");
}

std::string switching_head(const reply& answer) {
  std::string head = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n";
  for (const auto& [name, value] : answer.upgrade_headers) head += cat(name, ": ", value, "\r\n");
  return head + "\r\n";
}

void add_piece(std::string& out, std::string_view piece, bool chunked) {
  if (piece.empty()) return;
  if (chunked) out.append(to_hex(piece.size())).append("\r\n");
  out.append(piece).append(chunked ? "\r\n" : "");
}

}  // namespace

struct server::state {
  handler answer;
  limits bounds;
  asio::basic_socket_acceptor<protocol, executor> acceptor{os::loop().get_executor()};
  std::optional<tls::context> tls_settings;
  std::string socket_path;
  std::set<connection*> connections;
  std::size_t body_memory = 0;
  std::size_t answering = 0;
  int workers = 0;

  result<> bind(const protocol::endpoint& where, const std::string& name);
  task<> accept();
  task<> enforce_deadlines();
};

class server::connection {
 public:
  connection(state& owner, peer_socket peer)
      : owner_(&owner), socket_(std::move(peer)), deadline_(steady_now() + owner.bounds.request) {
    error_code ignored;
    socket_.non_blocking(true, ignored);
    socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
    owner_->connections.insert(this);
  }
  connection(const connection&) = delete;
  connection& operator=(const connection&) = delete;
  ~connection() {
    account(0);
    owner_->connections.erase(this);
  }

  void close_if_late(instant now) {
    if (now < deadline_) return;
    error_code ignored;
    socket_.close(ignored);
    if (secured_) secured_->socket().close();
  }

  static task<> serve(std::unique_ptr<connection> self) {
    const auto most = self->owner_->bounds.connections;
    const bool is_one_too_many = self->owner_->connections.size() > most;
    if (self->owner_->tls_settings) {
      // A refusal would cost a handshake.
      if (is_one_too_many) co_return;
      if (!co_await self->start_tls()) co_return;
    }
    if (is_one_too_many) {
      co_await self->refuse(refusal_reply(503, cat("the daemon has ", most, " connections already")), 100ms);
    } else {
      co_await self->serve_requests();
    }
  }

 private:
  task<bool> start_tls() {
    const os::stream plain{os::file(socket_.release())};
    plain.close_at(deadline_);
    const auto accepted = co_await tls::channel::accept(*owner_->tls_settings, plain);
    if (!accepted) co_return false;
    plain.close_at(instant::max());
    secured_ = *accepted;
    request_.certified_caller = secured_->peer();
    co_return true;
  }

  /// Fills the buffer from the TLS stream, which may give more at a time than fits. False at its end.
  task<bool> receive_secured() {
    if (surplus_.empty()) surplus_ = co_await secured_->read();
    const auto count = surplus_.copy(buffer_->data() + buffered_, buffer_->size() - buffered_);
    surplus_.erase(0, count);
    buffered_ += count;
    co_return count > 0;
  }

  /// Gives the connection away, so that it no longer counts as one of this server's.
  task<> switch_protocols(reply answer) {
    out_ = switching_head(answer);
    // Even a connection that has failed is handed over, so that its new owner can clean up.
    co_await send();
    std::shared_ptr<os::channel> peer = std::move(secured_);
    error_code ignored;
    if (!peer) peer = std::make_shared<os::channel>(os::stream(os::file(socket_.release(ignored))));
    os::spawn(answer.take_over(std::move(peer), std::string(buffer_->data(), buffered_) + surplus_));
  }

  task<> serve_requests() {
    for (bool keep_alive = true; keep_alive; finish_request()) {
      request_reader reader(request_, owner_->bounds.guarded);
      for (bool invited = false, begun = false;;) {
        const auto used = reader.take({buffer_->data(), buffered_});
        if (!used) co_return co_await refuse(used.error());
        begun = begun || buffered_ > 0;
        buffered_ -= *used;
        std::memmove(buffer_->data(), buffer_->data() + *used, buffered_);
        if (!account(request_.body.size()))
          co_return co_await refuse(refusal_reply(503, "too many large requests are under way"));
        if (reader.is_done()) break;
        if (begun) deadline_ = std::min(deadline_, steady_now() + owner_->bounds.request);
        if (reader.is_header_done() && reader.expects_continue() && !std::exchange(invited, true)) {
          out_ = "HTTP/1.1 100 Continue\r\n\r\n";
          co_await send();
        }
        if (secured_) {
          if (!co_await receive_secured()) co_return;
          continue;
        }
        error_code problem;
        buffered_ += co_await socket_.async_read_some(asio::buffer(*buffer_) + buffered_,
                                                      asio::redirect_error(asio::use_awaitable, problem));
        if (problem) co_return;
      }

      deadline_ = instant::max();
      reply answer;
      ++owner_->answering;
      try {
        answer = co_await owner_->answer(request_);
      } catch (const std::exception& bug) {
        log::error(request_.path, " [", request_.session, "]: ", bug.what());
        answer = refusal_reply(500, "the daemon met an internal error; its log has the cause");
      }
      --owner_->answering;
      account(0);
      if (answer.take_over) co_return co_await switch_protocols(std::move(answer));
      const bool chunked = answer.more && reader.is_http11();
      keep_alive = reader.keep_alive() && reader.is_http11() && owner_->acceptor.is_open();
      write_head(out_, answer, keep_alive, chunked);
      if (request_.method != "HEAD") add_piece(out_, answer.body, chunked);
      if (!send_now() && !co_await send()) co_return;
      if (answer.more && !co_await stream(std::move(answer), chunked)) co_return;
      // A client that sends requests back to back must not keep the loop to itself.
      if (buffered_ > 0) co_await os::yield();
    }
  }

  void finish_request() {
    deadline_ = steady_now() + owner_->bounds.idle;
    if (request_.body.capacity() > kept_capacity) std::string().swap(request_.body);
    if (out_.capacity() > kept_capacity) std::string().swap(out_);
  }

  /// Whether the server can afford this connection's body. Small ones it always can.
  bool account(std::size_t size) {
    owner_->body_memory += size - std::exchange(accounted_, size);
    return size <= 65536 || owner_->body_memory <= owner_->bounds.body_memory;
  }

  /// Sends what the socket takes without waiting, and says whether that was all.
  bool send_now() {
    if (secured_) return false;
    const auto sent = ::send(socket_.native_handle(), out_.data(), out_.size(), MSG_NOSIGNAL);
    out_.erase(0, static_cast<std::size_t>(std::max<ssize_t>(sent, 0)));
    return out_.empty();
  }

  task<bool> send() {
    const auto earlier = std::exchange(deadline_, std::min(deadline_, steady_now() + owner_->bounds.send));
    error_code problem;
    if (secured_) {
      const bool sent = co_await secured_->write(std::exchange(out_, {}));
      if (!sent) problem = asio::error::broken_pipe;
    }
    for (std::size_t sent = 0; sent < out_.size() && !problem;) {
      sent += co_await socket_.async_write_some(asio::buffer(out_) + sent,
                                                asio::redirect_error(asio::use_awaitable, problem));
    }
    out_.clear();
    deadline_ = earlier;
    co_return !problem;
  }

  [[nodiscard]] bool peer_has_left() {
    pollfd state{.fd = secured_ ? secured_->socket().descriptor() : socket_.native_handle(), .events = POLLRDHUP};
    return state.fd < 0 || poll(&state, 1, 0) > 0;
  }

  task<bool> stream(reply answer, bool chunked) {
    for (;;) {
      const auto piece = co_await answer.more();
      if (!piece) break;
      add_piece(out_, *piece, chunked);
      if (piece->empty() ? peer_has_left() : !co_await send()) co_return false;
    }
    out_ = chunked ? "0\r\n\r\n" : "";
    co_return co_await send();
  }

  /// Reads on for a while after the answer, because closing with unread data would reset the connection and lose it.
  task<> refuse(reply answer, duration linger = 5s) {
    std::string().swap(request_.body);
    account(0);
    write_head(out_, answer, false, false);
    out_ += answer.body;
    deadline_ = steady_now() + linger;
    co_await send();
    if (secured_) shutdown(secured_->socket().descriptor(), SHUT_WR);
    for (bool is_open = secured_ != nullptr; is_open;) is_open = !(co_await secured_->socket().read()).empty();
    error_code problem;
    socket_.shutdown(peer_socket::shutdown_send, problem);
    while (!problem)
      co_await socket_.async_read_some(asio::buffer(*buffer_), asio::redirect_error(asio::use_awaitable, problem));
  }

  state* owner_;
  peer_socket socket_;
  std::shared_ptr<tls::channel> secured_;  // has the socket, once TLS has begun
  std::string surplus_;
  instant deadline_;
  std::unique_ptr<std::array<char, max_header_bytes>> buffer_ =
      std::make_unique_for_overwrite<std::array<char, max_header_bytes>>();
  std::size_t buffered_ = 0;
  std::size_t accounted_ = 0;
  request request_;
  std::string out_;
};

result<> server::state::bind(const protocol::endpoint& where, const std::string& name) {
  error_code problem;
  acceptor.open(where.protocol(), problem);
  if (!problem) acceptor.set_option(asio::socket_base::reuse_address(true), problem);
  if (!problem) acceptor.bind(where, problem);
  if (!problem) acceptor.listen(asio::socket_base::max_listen_connections, problem);
  if (problem) return os::system_failure("listen on", name, problem.value());
  workers += 2;
  os::spawn(accept());
  os::spawn(enforce_deadlines());
  return {};
}

task<> server::state::accept() {
  while (acceptor.is_open()) {
    error_code problem;
    auto peer = co_await acceptor.async_accept(asio::redirect_error(asio::use_awaitable, problem));
    if (!problem) os::spawn(connection::serve(std::make_unique<connection>(*this, std::move(peer))));
    // Out of descriptors, most likely. Connections that end will free some.
    if (problem && acceptor.is_open()) co_await os::sleep_for(50ms);
  }
  --workers;
}

/// One clock for all connections costs less than a timer for each request.
task<> server::state::enforce_deadlines() {
  while (acceptor.is_open()) {
    co_await os::sleep_for(250ms);
    const auto now = steady_now();
    for (auto* each : connections) each->close_if_late(now);
  }
  --workers;
}

server::server(handler answer, limits bounds) : state_(std::make_unique<state>(std::move(answer), bounds)) {}

server::~server() = default;

void server::secure_with(tls::context settings) { state_->tls_settings = std::move(settings); }

result<int> server::listen(const std::string& address, int port) {
  error_code problem;
  asio::ip::tcp::endpoint where(asio::ip::make_address(address == "localhost" ? "127.0.0.1" : address, problem),
                                static_cast<std::uint16_t>(port));
  if (problem) return fail(cat("cannot listen on ", quote(address), ": it is not an IP address"));
  return state_->bind(where, cat(address, ":", port)).transform([&] {
    auto size = static_cast<socklen_t>(where.capacity());
    getsockname(state_->acceptor.native_handle(), where.data(), &size);
    return static_cast<int>(where.port());
  });
}

result<> server::listen(const std::string& socket_path) {
  if (socket_path.size() >= sizeof(sockaddr_un::sun_path))
    return fail(cat("cannot listen on ", socket_path, ": the path is too long for a socket"));
  const protocol::endpoint where{asio::local::stream_protocol::endpoint(socket_path)};
  if (struct stat status{}; lstat(socket_path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode)) {
    error_code problem;
    peer_socket(os::loop().get_executor()).connect(where, problem);
    if (problem == asio::error::connection_refused) unlink(socket_path.c_str());
  }
  const auto mask = umask(0177);
  auto bound = state_->bind(where, socket_path);
  umask(mask);
  if (bound) state_->socket_path = socket_path;
  return bound;
}

void server::close() {
  error_code ignored;
  state_->acceptor.close(ignored);
  if (!state_->socket_path.empty()) unlink(state_->socket_path.c_str());
}

task<> server::drain(instant deadline) {
  while (state_->answering > 0 && steady_now() < deadline) co_await os::sleep_for(5ms);
  for (auto* each : state_->connections) each->close_if_late(instant::max());
  while (state_->workers > 0) co_await os::sleep_for(5ms);
}

}  // namespace interlink::http
