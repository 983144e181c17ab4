#include "common/io/connect.hpp"

#include <nss.h>
#include <sched.h>

#include <boost/asio/bind_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/thread_pool.hpp>
#include <list>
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

/// The attempts to connect to one host. Their completion handlers share it.
struct connect_race {
  std::list<asio::ip::tcp::socket> sockets;
  int pending = 0;
  asio::ip::tcp::socket* winner = nullptr;
  std::optional<boost::system::error_code> last_error;
  auto_reset_event changed;

  void finish_attempt(asio::ip::tcp::socket& socket, boost::system::error_code failure) {
    --pending;
    if (failure) last_error = failure;
    if (!failure && winner == nullptr) winner = &socket;
    changed.notify();
  }

  void close_all() {
    boost::system::error_code ignored;
    for (auto& each : sockets) (void)each.close(ignored);
  }
};

void start_attempt(const std::shared_ptr<connect_race>& race, const asio::ip::tcp::endpoint& target, int network) {
  ++race->pending;
  auto& socket = race->sockets.emplace_back(loop());
  auto descriptor = make_socket(target.protocol().family(), network);
  boost::system::error_code failure;
  (void)socket.assign(target.protocol(), descriptor.get(), failure);
  if (failure) return race->finish_attempt(socket, failure);
  descriptor.release();
  socket.async_connect(target, [race, &socket](boost::system::error_code code) { race->finish_attempt(socket, code); });
}

std::string describe_lookup_error(boost::system::error_code failure) {
  if (failure == asio::error::host_not_found || failure == asio::error::no_data) return "no such host";
  if (failure == asio::error::host_not_found_try_again) return "the name server did not answer";
  return "the name could not be looked up: " + lowercase(failure.message());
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
  const auto on_resolved = [pending](boost::system::error_code failure, const auto& entries) {
    pending->found = strings();
    for (const auto& entry : entries) pending->found->push_back(entry.endpoint().address().to_string());
    if (failure) pending->found = fail(describe_lookup_error(failure), fault::unavailable);
    pending->done.notify();
  };
  pending->resolver.async_resolve(host, "0", asio::bind_executor(loop(), on_resolved));
  co_await pending->done.wait_until(deadline);
  co_return pending->found;
}

task<result<stream>> connect_to_any(strings addresses, std::uint16_t port, instant deadline, int network) {
  const auto race = std::make_shared<connect_race>();
  const on_exit abort_attempts([&race] { race->close_all(); });
  const auto is_undecided = [&] { return race->winner == nullptr && steady_now() < deadline; };
  for (const auto& address : addresses) {
    start_attempt(race, asio::ip::tcp::endpoint(asio::ip::make_address(address), port), network);
    co_await race->changed.wait_until(std::min(deadline, steady_now() + next_address_delay));
    if (!is_undecided()) break;
  }
  while (is_undecided() && race->pending > 0) co_await race->changed.wait_until(deadline);
  if (race->winner == nullptr) {
    const bool has_timed_out = race->pending > 0 || !race->last_error;
    const int cause = has_timed_out ? ETIMEDOUT : race->last_error->value();
    co_return fail(lowercase(std::generic_category().message(cause)), fault::unavailable);
  }

  const stream connection(file(race->winner->release()));
  connection.close_at(deadline);
  tune_connection(connection.descriptor());
  co_return connection;
}

}  // namespace interlink::io
