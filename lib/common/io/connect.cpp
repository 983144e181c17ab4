#include "common/io/connect.hpp"

#include <nss.h>
#include <sched.h>

#include <boost/asio/bind_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/thread_pool.hpp>
#include <thread>

namespace interlink::io {
namespace asio = boost::asio;
namespace {

/// RFC 8305's Connection Attempt Delay.
constexpr duration next_address_delay = 250ms;

/// Small messages go at once, and a peer that has vanished is noticed within a minute.
void tune_connection(int socket) {
  const auto set = [socket](int level, int name, int value) { setsockopt(socket, level, name, &value, sizeof value); };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 25);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set(IPPROTO_TCP, TCP_KEEPCNT, 4);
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

/// The attempts to connect to one host.
struct connect_race {
  std::vector<stream> sockets;
  int pending = 0;
  std::optional<stream> winner;
  int last_error = ETIMEDOUT;
  auto_reset_event changed;

  void note_outcome(const stream& socket, int code) {
    if (code != 0) last_error = code;
    if (code == 0 && !winner) winner = socket;
    changed.notify();
  }
};

task<> await_connection(std::shared_ptr<connect_race> race, stream socket) {
  int code = ETIMEDOUT;
  socklen_t size = sizeof code;
  const bool has_answer = co_await socket.await_writable();
  if (has_answer) getsockopt(socket.descriptor(), SOL_SOCKET, SO_ERROR, &code, &size);
  --race->pending;
  race->note_outcome(socket, code);
}

void start_attempt(const std::shared_ptr<connect_race>& race, const asio::ip::tcp::endpoint& target, instant deadline,
                   int network) {
  const stream socket(make_socket(target.protocol().family(), network));
  const int code = ::connect(socket.descriptor(), target.data(), target.size()) == 0 ? 0 : errno;
  socket.close_at(deadline);
  race->sockets.push_back(socket);
  if (code != EINPROGRESS) return race->note_outcome(socket, code);
  ++race->pending;
  spawn(await_connection(race, socket));
}

std::string describe_lookup_error(boost::system::error_code error_message) {
  if (error_message == asio::error::host_not_found || error_message == asio::error::no_data) return "no such host";
  if (error_message == asio::error::host_not_found_try_again) return "the name server did not answer";
  return "the name could not be looked up: " + lowercase(error_message.message());
}

}  // namespace

// A look-up cannot be cancelled, so at the deadline it is left to finish alone.
task<result<strings>> resolve(std::string host, instant deadline) {
  boost::system::error_code not_numeric;
  asio::ip::make_address(host, not_numeric);
  if (!not_numeric) co_return strings(1, host);

  // A static program cannot safely load the modules that the machine's nsswitch.conf may name.
  [[maybe_unused]] static const int pinned = __nss_configure_lookup("hosts", "files dns");

  // Not the loop's: each start of a child stops that one's resolver, which strands the look-ups that wait in it.
  static auto* const name_service = new asio::thread_pool(1);
  struct lookup {
    asio::ip::tcp::resolver resolver{*name_service};
    result<strings> found = fail("the look-up of the name timed out", fault::unavailable);
    auto_reset_event done;
  };
  const auto pending = std::make_shared<lookup>();
  const auto take = [pending](boost::system::error_code error_message, const auto& entries) {
    pending->found = strings();
    for (const auto& entry : entries) pending->found->push_back(entry.endpoint().address().to_string());
    if (error_message) pending->found = fail(describe_lookup_error(error_message), fault::unavailable);
    pending->done.notify();
  };
  pending->resolver.async_resolve(host, "0", asio::bind_executor(loop(), take));
  co_await pending->done.wait_until(deadline);
  co_return pending->found;
}

task<result<stream>> connect_to_any(strings addresses, std::uint16_t port, instant deadline, int network) {
  const auto race = std::make_shared<connect_race>();
  for (const auto& address : addresses) {
    start_attempt(race, asio::ip::tcp::endpoint(asio::ip::make_address(address), port), deadline, network);
    co_await race->changed.wait_until(steady_now() + next_address_delay);
    if (race->winner || steady_now() >= deadline) break;
  }
  while (!race->winner && race->pending > 0) co_await race->changed.wait_until();
  if (!race->winner) co_return fail(lowercase(std::generic_category().message(race->last_error)), fault::unavailable);

  const stream connection = *race->winner;
  for (const auto& each : race->sockets) {
    if (each.descriptor() != connection.descriptor()) each.close();
  }
  tune_connection(connection.descriptor());
  co_return connection;
}

}  // namespace interlink::io
