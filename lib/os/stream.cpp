#include "os/stream.hpp"

#include <fcntl.h>
#include <nss.h>
#include <sched.h>
#include <unistd.h>

#include <boost/asio/bind_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <thread>

namespace interlink::os {
namespace asio = boost::asio;
namespace {

using endpoints = std::vector<asio::ip::tcp::endpoint>;

/// A look-up cannot be cancelled, so at the deadline it is left to finish alone.
task<endpoints> resolve(std::string host, std::uint16_t port, instant deadline) {
  boost::system::error_code not_numeric;
  const auto address = asio::ip::make_address(host, not_numeric);
  if (!not_numeric) co_return endpoints(1, asio::ip::tcp::endpoint(address, port));

  // A static program cannot safely load the modules that the machine's nsswitch.conf may name.
  [[maybe_unused]] static const int pinned = __nss_configure_lookup("hosts", "files dns");

  // Not the loop's: each start of a child stops that one's resolver, which strands the look-ups that wait in it.
  static auto* const name_service = new asio::thread_pool(1);
  struct lookup {
    asio::ip::tcp::resolver resolver{*name_service};
    endpoints found;
    bell done;
  };
  const auto pending = std::make_shared<lookup>();
  const auto take = [pending](auto /*problem*/, const auto& entries) {
    for (const auto& entry : entries) pending->found.push_back(entry.endpoint());
    pending->done.ring();
  };
  pending->resolver.async_resolve(host, std::to_string(port), asio::bind_executor(loop(), take));
  co_await pending->done.wait_until(deadline);
  co_return pending->found;
}

/// A socket stays in the network namespace that it was made in, and a thread can join one without the others.
file make_socket(int family, int network) {
  const auto make = [family] { return file(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0)); };
  if (network < 0) return make();
  file made;
  std::thread([&] {
    if (setns(network, CLONE_NEWNET) == 0) made = make();
  }).join();
  return made;
}

task<bool> wait_for(asio::posix::stream_descriptor* descriptor, asio::posix::descriptor_base::wait_type what) {
  boost::system::error_code problem;
  co_await descriptor->async_wait(what, asio::redirect_error(asio::use_awaitable, problem));
  co_return !problem && descriptor->is_open();
}

}  // namespace

struct stream::state {
  asio::posix::stream_descriptor descriptor{loop()};
  asio::steady_timer timer{loop()};
  std::string unread;
};

stream::stream(file descriptor) : state_(std::make_shared<state>()) {
  fcntl(descriptor.get(), F_SETFL, fcntl(descriptor.get(), F_GETFL) | O_NONBLOCK);
  boost::system::error_code problem;
  state_->descriptor.assign(descriptor.get(), problem);
  if (!problem) descriptor.release();
}

task<result<stream>> stream::connect(std::string host, std::uint16_t port, instant deadline, int network) {
  std::string cause = "no such host";
  const auto candidates = co_await resolve(host, port, deadline);
  for (const auto& endpoint : candidates) {
    const stream connection(make_socket(endpoint.protocol().family(), network));
    int code = ::connect(connection.descriptor(), endpoint.data(), endpoint.size()) == 0 ? 0 : errno;
    connection.close_at(deadline);
    if (code == EINPROGRESS) {
      socklen_t size = sizeof code;
      code = ETIMEDOUT;
      if (co_await wait_for(&connection.state_->descriptor, asio::posix::descriptor_base::wait_write)) {
        getsockopt(connection.descriptor(), SOL_SOCKET, SO_ERROR, &code, &size);
      }
    }
    if (code == 0) co_return connection;
    cause = lowercase(std::generic_category().message(code));
  }
  co_return fail(cause, fault::unavailable);
}

bool stream::is_open() const { return state_ && state_->descriptor.is_open(); }

int stream::descriptor() const { return is_open() ? state_->descriptor.native_handle() : -1; }

void stream::close() const {
  if (!is_open()) return;
  state_->timer.cancel();
  const file closed(state_->descriptor.release());
}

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
  const auto count = ::read(descriptor(), block.data(), std::min(limit, block.size()));
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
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
    if (errno != EAGAIN && errno != EINTR) co_return false;
    if (!co_await wait_for(&self.state_->descriptor, asio::posix::descriptor_base::wait_write)) co_return false;
  }
  co_return true;
}

}  // namespace interlink::os
