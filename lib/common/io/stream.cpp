#include "common/io/stream.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "common/io/connect.hpp"
#include "common/io/sockets.hpp"

namespace interlink::io {
namespace asio = boost::asio;
namespace {

constexpr std::size_t max_descriptors = 64;
using control_block = std::array<std::size_t, CMSG_SPACE(max_descriptors * sizeof(int)) / sizeof(std::size_t)>;

ssize_t receive_with_descriptors(int socket, std::span<char> block, std::vector<file>& kept) {
  control_block control{};
  iovec chunk{block.data(), block.size()};
  msghdr message{.msg_iov = &chunk, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = sizeof control};
  const auto count = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
  const auto* const header = count > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (header == nullptr || header->cmsg_type != SCM_RIGHTS) return count;
  std::vector<int> numbers((header->cmsg_len - CMSG_LEN(0)) / sizeof(int));
  std::memcpy(numbers.data(), CMSG_DATA(header), numbers.size() * sizeof(int));
  for (const int number : numbers) kept.emplace_back(number);
  kept.resize(std::min(kept.size(), max_descriptors));
  return count;
}

task<bool> wait_for(asio::posix::stream_descriptor* descriptor, asio::posix::descriptor_base::wait_type readiness) {
  boost::system::error_code failure;
  co_await descriptor->async_wait(readiness, asio::redirect_error(asio::use_awaitable, failure));
  co_await throw_if_cancelled();
  co_return !failure && descriptor->is_open();
}

}  // namespace

struct stream::state {
  asio::posix::stream_descriptor descriptor{loop()};
  asio::steady_timer timer{loop()};
  std::string unread;                            // what `read_line` has read past its last line
  std::optional<std::vector<file>> descriptors;  // received and not yet taken, once they are accepted
  bool has_ended = false;                        // a read has met the end of the stream
  bool has_failed = false;  // the kernel reports an error only once, and later reads look like that end
};

stream::stream(file descriptor) : state_(std::make_shared<state>()) {
  fcntl(descriptor.get(), F_SETFL, fcntl(descriptor.get(), F_GETFL) | O_NONBLOCK);
  boost::system::error_code failure;
  state_->descriptor.assign(descriptor.get(), failure);
  if (!failure) descriptor.release();
}

task<result<stream>> stream::connect(std::string host, std::uint16_t port, instant deadline, int network) {
  auto addresses = co_await resolve(std::move(host), deadline);
  if (!addresses) co_return std::unexpected(addresses.error());
  co_return co_await connect_to_any(std::move(*addresses), port, deadline, network);
}

result<stream> stream::connect(const std::string& socket_path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  socket_path.copy(std::data(address.sun_path), sizeof address.sun_path - 1);
  stream connection(file(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)));
  if (::connect(connection.descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return fail(lowercase(std::generic_category().message(errno)));
  return connection;
}

bool stream::is_open() const { return state_ && state_->descriptor.is_open(); }

int stream::descriptor() const { return is_open() ? state_->descriptor.native_handle() : -1; }

void stream::close() const {
  if (!is_open()) return;
  state_->timer.cancel();
  const file closed(state_->descriptor.release());
}

void stream::reset() const {
  set_abortive_close(descriptor(), true);
  close();
}

bool stream::was_cut() const { return !state_ || state_->has_failed || !state_->has_ended; }

void stream::close_at(instant deadline) const {
  if (!is_open()) return;
  state_->timer.expires_at(deadline);
  state_->timer.async_wait([weak = std::weak_ptr(state_)](boost::system::error_code cancelled) {
    stream late;
    late.state_ = weak.lock();
    if (!cancelled && late.state_ && late.state_->timer.expiry() <= steady_now()) late.close();
  });
}

std::optional<std::string> stream::read_now(std::size_t limit) const {
  std::array<char, 65536> block;
  const auto room = std::span(block).first(std::min(limit, block.size()));
  const auto count = is_open() && state_->descriptors
                         ? receive_with_descriptors(descriptor(), room, *state_->descriptors)
                         : ::read(descriptor(), room.data(), room.size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  if (count == 0) state_->has_ended = true;
  if (count < 0 && is_open()) state_->has_failed = true;
  return std::string(block.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
}

task<std::string> stream::read_from(std::shared_ptr<state> self, std::size_t limit) {
  stream source;
  source.state_ = std::move(self);
  // Waiting first, even for data that is there, keeps a fast writer from holding the loop.
  while (source.is_open()) {
    if (!co_await wait_for(&source.state_->descriptor, asio::posix::descriptor_base::wait_read)) break;
    if (auto bytes = source.read_now(limit)) co_return std::move(*bytes);
  }
  co_return std::string();
}

task<std::string> stream::read(std::size_t limit) const { return read_from(state_, limit); }

task<std::optional<std::string>> stream::read_line(std::size_t limit) const {
  const auto self = state_;
  if (!self) co_return std::nullopt;
  while (!self->unread.contains('\n')) {
    const auto more = co_await read_from(self, 65536);
    if (more.empty() || self->unread.size() > limit) co_return std::nullopt;
    self->unread += more;
  }
  auto line = self->unread.substr(0, self->unread.find('\n'));
  self->unread.erase(0, line.size() + 1);
  co_return line;
}

task<bool> stream::write(std::string bytes) const {
  const stream self = *this;
  for (std::size_t done = 0; done < bytes.size();) {
    const auto count = ::write(self.descriptor(), bytes.data() + done, bytes.size() - done);
    if (count >= 0) {
      done += static_cast<std::size_t>(count);
      continue;
    }
    if (errno != EAGAIN && errno != EINTR) {
      // EPIPE follows the peer's orderly end, so it takes nothing from what can still be read.
      if (errno != EPIPE && self.is_open()) self.state_->has_failed = true;
      co_return false;
    }
    if (!co_await wait_for(&self.state_->descriptor, asio::posix::descriptor_base::wait_write)) co_return false;
  }
  co_return true;
}

task<bool> stream::await(std::shared_ptr<state> self, condition awaited) {
  using descriptor = asio::posix::descriptor_base;
  constexpr std::array wait_types{descriptor::wait_read, descriptor::wait_write, descriptor::wait_error};
  if (!self || !self->descriptor.is_open()) co_return false;
  co_return co_await wait_for(&self->descriptor, wait_types.at(std::to_underlying(awaited)));
}

task<bool> stream::await_readable() const { return await(state_, condition::readable); }

task<bool> stream::await_writable() const { return await(state_, condition::writable); }

task<bool> stream::await_hang_up() const { return await(state_, condition::hung_up); }

void stream::accept_descriptors() const { state_->descriptors.emplace(); }

file stream::take_descriptor() const {
  if (!state_ || !state_->descriptors || state_->descriptors->empty()) return {};
  auto oldest = std::move(state_->descriptors->front());
  state_->descriptors->erase(state_->descriptors->begin());
  return oldest;
}

bool send_with_descriptors(const file& socket, std::string_view bytes, const std::vector<file>& descriptors) {
  if (descriptors.empty()) return socket.write(bytes);
  std::vector<int> numbers;
  for (const auto& each : descriptors) numbers.push_back(each.get());
  const auto size = numbers.size() * sizeof(int);
  control_block control{};
  char first = bytes.front();
  iovec chunk{&first, 1};
  const msghdr message{
      .msg_iov = &chunk, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = CMSG_SPACE(size)};
  auto* const header = CMSG_FIRSTHDR(&message);
  header->cmsg_len = CMSG_LEN(size);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), numbers.data(), size);
  return sendmsg(socket.get(), &message, MSG_NOSIGNAL) == 1 && socket.write(bytes.substr(1));
}

}  // namespace interlink::io
