#include "common/io/signals.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <map>

#include "common/io/loop.hpp"

namespace interlink::io {
namespace {

/// Catches one signal, and calls its subscribers.
struct signal_relay {
  explicit signal_relay(int number) : caught(loop(), number) { await_next(); }

  void await_next() {
    caught.async_wait([this](boost::system::error_code code, int /*number*/) {
      if (code) return;
      await_next();
      handlers.notify();
    });
  }

  boost::asio::signal_set caught;
  callback_list<> handlers;
};

}  // namespace

subscription subscribe_to_signal(int number, std::function<void()> handler) {
  // Never destroyed, like the loop: that would restore the signals' default actions.
  static auto* const relays = new std::map<int, signal_relay>;
  auto& relay = relays->try_emplace(number, number).first->second;
  return relay.handlers.subscribe([handler = std::move(handler)] { isolate_call("the handler of a signal", handler); });
}

}  // namespace interlink::io
