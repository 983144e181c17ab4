#include "daemon/server/connection.hpp"

#include <poll.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/http/status.hpp>

#include "common/io/sockets.hpp"
#include "daemon/server/reader.hpp"

namespace interlink::http {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

/// How long a caller that will be refused has to send its request, and again to read the answer.
constexpr duration refusal_timeout = 1s;
/// What a connection keeps between requests.
constexpr std::size_t idle_buffer_capacity = 8 << 10;
/// A body up to this size is accepted however much memory the others hold, so that large creates cannot stop /status.
constexpr std::size_t small_body_bytes = 64 << 10;

void write_head(std::string& out, const reply& response, bool keep_alive, bool chunked) {
  const std::string_view reason =
      boost::beast::http::obsolete_reason(boost::beast::http::int_to_status(response.status));
  out.assign("HTTP/1.1 ").append(std::to_string(response.status)).append(" ").append(reason);
  out.append("\r\nContent-Type: ").append(response.content_type);
  if (!response.more) out.append("\r\nContent-Length: ").append(std::to_string(response.body.size()));
  if (chunked) out.append("\r\nTransfer-Encoding: chunked");
  if (!response.allow.empty()) out.append("\r\nAllow: ").append(response.allow);
  out.append(keep_alive ? "\r\n\r\n" : "\r\nConnection: close\r\n\r\n");
}

std::string switching_head(const reply& response) {
  std::string head = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n";
  for (const auto& [name, value] : response.upgrade_headers) head += cat(name, ": ", value, "\r\n");
  return head + "\r\n";
}

void add_chunk(std::string& out, std::string_view chunk, bool chunked) {
  if (chunk.empty()) return;
  if (chunked) out.append(to_hex(chunk.size())).append("\r\n");
  out.append(chunk).append(chunked ? "\r\n" : "");
}

task<> run_holding(task<> work, [[maybe_unused]] io::quota::permit permit) { co_await std::move(work); }

}  // namespace

connection_pool::connection_pool(handler on_request, limits configured, io::task_group& group)
    : handle_request(std::move(on_request)),
      tasks(&group),
      bounds(configured),
      streams(cat(bounds.name, "_streams"), "open streams", bounds.connections * 3 / 4, bounds.streams_per_pod),
      refused_connections(&io::limit_counter(cat(bounds.name, "_connections"))),
      refused_bodies(&io::limit_counter("request_bodies")) {}

connection::connection(connection_pool& pool, peer_socket peer, caller_role role)
    : pool_(&pool),
      socket_(std::move(peer)),
      deadline_(steady_now() + pool.bounds.request),
      buffer_(std::make_unique_for_overwrite<char[]>(max_header_bytes)) {
  error_code ignored;
  socket_.non_blocking(true, ignored);
  socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
  request_.is_from_owner = role == caller_role::owner;
  request_.mark_authorized = [this] { forbid_eviction(); };
  if (pool.bounds.requires_auth)
    request_.source = io::peer_address(descriptor()).value_or(io::socket_address()).source();
  pool_->open.insert(this);
}

connection::~connection() {
  account_body(0);
  forbid_eviction();
  pool_->open.erase(this);
}

void connection::close() {
  error_code ignored;
  socket_.close(ignored);
  tls_socket_.close();
  forbid_eviction();
  pool_->open.erase(this);
}

void connection::allow_eviction() {
  if (!eviction_ticket_ && descriptor() >= 0) eviction_ticket_ = pool_->evictable.add(request_.source, this);
}

void connection::forbid_eviction() {
  if (const auto ticket = std::exchange(eviction_ticket_, std::nullopt))
    pool_->evictable.remove(request_.source, *ticket);
}

int connection::descriptor() { return socket_.is_open() ? socket_.native_handle() : tls_socket_.descriptor(); }

connection::phase connection::current_phase() {
  pollfd state{.fd = descriptor(), .events = POLLIN};
  if (phase_ == phase::idle && poll(&state, 1, 0) > 0) return phase::reading;
  return phase_;
}

task<> connection::serve(std::unique_ptr<connection> self, std::optional<reply> rejection) {
  if (!self->socket_.is_open()) co_return;
  if (self->pool_->tls_settings) {
    // A refusal would cost a handshake.
    if (rejection) co_return;
    if (!co_await self->start_tls()) co_return;
  }
  if (!rejection) co_return co_await self->serve_requests();

  // Go's client discards an answer that comes before its request has been sent.
  self->phase_ = phase::refusing;
  self->deadline_ = steady_now() + refusal_timeout;
  error_code failure;
  co_await self->socket_.async_wait(peer_socket::wait_read, asio::redirect_error(asio::use_awaitable, failure));
  if (!failure) co_await self->refuse(std::move(*rejection), refusal_timeout);
}

task<bool> connection::start_tls() {
  tls_socket_ = io::stream(io::file(socket_.release()));
  const auto accepted = co_await tls::connection::accept(*pool_->tls_settings, tls_socket_);
  if (!accepted) co_return false;
  tls_ = *accepted;
  request_.certified_caller = tls_->peer();
  co_return true;
}

task<bool> connection::receive_tls() {
  if (tls_overflow_.empty()) tls_overflow_ = co_await tls_->read();
  const auto count = tls_overflow_.copy(buffer_.get() + buffered_, max_header_bytes - buffered_);
  tls_overflow_.erase(0, count);
  buffered_ += count;
  co_return count > 0;
}

// One coroutine for all of it, since a frame for each step would cost more than a status request does.
task<> connection::serve_requests() {
  for (bool keep_alive = true; keep_alive; finish_request()) {
    request_reader reader(request_, pool_->bounds.requires_auth);
    for (bool sent_continue = false;;) {
      if (buffered_ > 0) phase_ = phase::reading;
      const auto used = reader.feed({buffer_.get(), buffered_});
      if (!used) co_return co_await refuse(used.error());
      buffered_ -= *used;
      std::memmove(buffer_.get(), buffer_.get() + *used, buffered_);
      if (!account_body(request_.body.size())) {
        ++*pool_->refused_bodies;
        co_return co_await refuse(error_reply(503, "too many large requests are under way"));
      }
      if (reader.is_done()) break;
      if (phase_ == phase::reading) deadline_ = std::min(deadline_, steady_now() + pool_->bounds.request);
      if (reader.is_header_done() && reader.expects_continue() && !std::exchange(sent_continue, true)) {
        out_ = "HTTP/1.1 100 Continue\r\n\r\n";
        co_await send();
      }
      if (tls_) {
        if (!co_await receive_tls()) co_return;
        continue;
      }
      error_code failure;
      buffered_ += co_await socket_.async_read_some(asio::buffer(buffer_.get(), max_header_bytes) + buffered_,
                                                    asio::redirect_error(asio::use_awaitable, failure));
      if (failure) co_return;
    }

    phase_ = phase::answering;
    deadline_ = instant::max();
    reply response;
    try {
      response = co_await pool_->handle_request(request_);
    } catch (...) {
      if (io::is_cancellation(std::current_exception())) throw;
      io::report_exception(request_.path + request_.session_tag(), std::current_exception());
      response = error_reply(500, "the daemon met an internal error; its log has the cause");
    }
    account_body(0);
    const bool is_unauthorized = eviction_ticket_.has_value();
    if (is_unauthorized) co_return co_await refuse(std::move(response), refusal_timeout);
    auto permit = reserve_stream(response);
    if (response.take_over) co_return co_await switch_protocols(std::move(response), std::move(permit));

    const bool chunked = response.more && reader.is_http11();
    keep_alive = reader.keep_alive() && reader.is_http11() && !pool_->is_closing;
    write_head(out_, response, keep_alive, chunked);
    if (request_.method != "HEAD") add_chunk(out_, response.body, chunked);
    if (!send_now() && !co_await send()) co_return;
    if (response.more && !co_await stream(std::move(response), chunked)) co_return;
    // A client that sends requests back to back must not keep the loop to itself.
    if (buffered_ > 0) co_await io::yield();
  }
}

void connection::finish_request() {
  phase_ = phase::idle;
  deadline_ = steady_now() + pool_->bounds.idle;
  if (pool_->bounds.requires_auth) allow_eviction();
  if (request_.body.capacity() > idle_buffer_capacity) std::string().swap(request_.body);
  if (out_.capacity() > idle_buffer_capacity) std::string().swap(out_);
}

bool connection::account_body(std::size_t size) {
  pool_->body_memory += size - std::exchange(body_bytes_, size);
  return size <= small_body_bytes || pool_->body_memory <= pool_->bounds.body_memory;
}

io::quota::permit connection::reserve_stream(reply& response) {
  if (!response.owner) return nullptr;
  auto permit = pool_->streams.take(*response.owner);
  if (permit) return std::move(*permit);
  response = {.status = 429, .content_type = "text/plain", .body = permit.error().message};
  return nullptr;
}

bool connection::send_now() {
  if (tls_) return false;
  const auto sent = ::send(socket_.native_handle(), out_.data(), out_.size(), MSG_NOSIGNAL);
  out_.erase(0, static_cast<std::size_t>(std::max<ssize_t>(sent, 0)));
  return out_.empty();
}

task<bool> connection::send() {
  const auto earlier = std::exchange(deadline_, std::min(deadline_, steady_now() + pool_->bounds.send));
  error_code failure;
  if (tls_) {
    const bool sent = co_await tls_->write(std::exchange(out_, {}));
    if (!sent) failure = asio::error::broken_pipe;
  }
  for (std::size_t sent = 0; sent < out_.size() && !failure;) {
    sent += co_await socket_.async_write_some(asio::buffer(out_) + sent,
                                              asio::redirect_error(asio::use_awaitable, failure));
  }
  out_.clear();
  deadline_ = earlier;
  co_return !failure;
}

bool connection::peer_has_closed() {
  pollfd state{.fd = descriptor(), .events = POLLRDHUP};
  return state.fd < 0 || poll(&state, 1, 0) > 0;
}

task<bool> connection::stream(reply response, bool chunked) {
  phase_ = phase::streaming;
  // Without chunks the body ends with the connection, so only a reset can show that it was cut short.
  if (!chunked) io::set_abortive_close(descriptor(), true);
  for (;;) {
    const auto chunk = co_await response.more();
    if (!chunk) break;
    add_chunk(out_, *chunk, chunked);
    if (chunk->empty()) {
      if (peer_has_closed()) co_return false;
    } else if (!co_await send()) {
      co_return false;
    }
  }
  if (!chunked) io::set_abortive_close(descriptor(), false);
  out_ = chunked ? "0\r\n\r\n" : "";
  co_return co_await send();
}

/// Gives the connection away, so that it no longer counts as one of this server's.
task<> connection::switch_protocols(reply response, io::quota::permit permit) {
  out_ = switching_head(response);
  // Even a connection that has failed is handed over, so that its new owner can clean up.
  co_await send();
  std::shared_ptr<io::connection> peer = std::move(tls_);
  error_code ignored;
  if (!peer) peer = std::make_shared<io::connection>(io::stream(io::file(socket_.release(ignored))));
  const std::weak_ptr<io::connection> handed_over = peer;
  const auto close_peer = [handed_over] {
    if (const auto left_open = handed_over.lock()) left_open->socket().close();
  };
  auto work = response.take_over(std::move(peer), std::string(buffer_.get(), buffered_) + tls_overflow_);
  pool_->tasks->spawn(cat("the connection to ", quote(request_.path)), run_holding(std::move(work), std::move(permit)),
                      close_peer);
}

/// Reads on for a while after the answer, because closing with unread data would reset the connection and lose it.
task<> connection::refuse(reply response, duration linger) {
  phase_ = phase::refusing;
  std::string().swap(request_.body);
  account_body(0);
  write_head(out_, response, false, false);
  out_ += response.body;
  deadline_ = steady_now() + linger;
  co_await send();
  shutdown(descriptor(), SHUT_WR);
  for (bool is_open = tls_socket_.is_open(); is_open;) is_open = !(co_await tls_socket_.read()).empty();
  for (error_code failure; socket_.is_open() && !failure;) {
    co_await socket_.async_read_some(asio::buffer(buffer_.get(), max_header_bytes),
                                     asio::redirect_error(asio::use_awaitable, failure));
  }
}

}  // namespace interlink::http
