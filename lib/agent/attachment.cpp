#include "agent/attachment.hpp"

#include "common/io/retry.hpp"
#include "common/util/log.hpp"

namespace interlink::agent {
namespace {

/// Short, since the node's connections to the pool stand still meanwhile.
constexpr duration max_redial_delay = 4s;
/// A daemon that ends each link sooner, as when two agents name one node, is called with growing pauses.
constexpr duration healthy_link_age = 5s;

task<> keep_link(std::shared_ptr<forwarder> packets, pool routed, identity caller) {
  io::backoff delays(max_redial_delay);
  for (std::string last_error;;) {
    const auto peer = co_await dial(routed.target, caller);
    co_await io::throw_if_cancelled();
    if (peer) {
      log::info("pool ", routed.name, ": attached to ", http_client::authority(routed.target.url));
      last_error.clear();
      const auto began = steady_now();
      co_await forwarder::serve_link(packets, *peer);
      co_await io::throw_if_cancelled();
      log::warning("pool ", routed.name, ": the link has ended");
      if (steady_now() > began + healthy_link_age) delays.reset();
    } else if (std::exchange(last_error, peer.error().message) != peer.error().message) {
      log::warning("pool ", routed.name, ": cannot attach: ", last_error);
    }
    co_await io::sleep_for(delays.next());
  }
}

/// An exception costs one link, and not the node's way to the pool.
task<> keep_calling(std::shared_ptr<forwarder> packets, pool routed, identity caller) {
  for (;;) {
    co_await io::isolate(cat("the link to pool ", routed.name), keep_link(packets, routed, caller));
    co_await io::sleep_for(max_redial_delay);
  }
}

}  // namespace

attachment::attachment(io::file device, pool routed, identity caller)
    : pool_(std::move(routed)),
      caller_(std::move(caller)),
      packets_(std::make_shared<forwarder>(io::stream(std::move(device)), pool_.range)) {
  reading_.spawn(cat("the device of pool ", pool_.name), forwarder::read_device(packets_));
  start_calling();
}

void attachment::set_target(const link_target& target) {
  if (std::exchange(pool_.target, target) != target) start_calling();
}

void attachment::start_calling() {
  calling_.emplace().spawn(cat("the link to pool ", pool_.name), keep_calling(packets_, pool_, caller_));
}

void attachment::log_drops() {
  const auto drops = describe(packets_->take_drop_counts());
  if (!drops.empty()) log::info("pool ", pool_.name, ": dropped packets: ", drops);
}

}  // namespace interlink::agent
