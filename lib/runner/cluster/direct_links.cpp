#include "runner/cluster/direct_links.hpp"

#include <algorithm>

#include "common/io/sockets.hpp"

namespace interlink::cluster {
namespace {

/// Each link takes about 50 kB of the job's memory. Further pods are reached through the switch.
constexpr std::size_t max_peers = 256;
/// A handshake takes the loop for some milliseconds.
constexpr std::size_t max_meetings = 16;
constexpr duration meeting_timeout = 10s;
constexpr duration handshake_timeout = 3s;
/// The pod with the higher address waits this long for the other's call, which mostly spares a second link.
constexpr duration second_call_delay = 1s;
/// It doubles with each failure, since two machines that cannot meet will not learn to.
constexpr duration retry_after_failure = 15s;
constexpr int max_doublings = 5;
constexpr duration retry_after_link = 5s;
/// A link without packets for one whole period is closed.
constexpr duration sweep_period = 2min;

/// The other runner names the address, so it must not lead to this machine's private services.
bool may_call(const std::string& theirs, const std::string& own) {
  const auto host = net::parse_address(theirs);
  return host && (net::is_routable_unicast(*host) || theirs == own);
}

}  // namespace

direct_links::direct_links(net::address own_pod, std::string machine, host client, io::task_group& tasks)
    : own_pod_(std::move(own_pod)), machine_(std::move(machine)), client_(std::move(client)), tasks_(&tasks) {}

bool direct_links::is_idle() const {
  return std::ranges::all_of(
      peers_, [](const auto& each) { return each.second.links.empty() || each.second.links.front()->is_idle(); });
}

direct_links::peer* direct_links::find_or_add(const net::address& pod) {
  if (const auto found = peers_.find(pod); found != peers_.end()) return &found->second;
  if (peers_.size() >= max_peers) return nullptr;
  if (!std::exchange(is_sweeping_, true)) tasks_->spawn("the sweep of direct links", end_idle_links());
  return &peers_[pod];
}

packet_link::link* direct_links::link_to(const net::address& pod) {
  auto* const other = find_or_add(pod);
  if (other == nullptr) return nullptr;
  other->has_traffic = true;
  if (!other->links.empty()) return other->links.front().get();
  if (!other->current && steady_now() >= other->next_offer) begin_meeting(pod, *other, std::nullopt);
  return nullptr;
}

void direct_links::handle(const packet_link::introduction& theirs) {
  const auto pod = net::parse_address(theirs.pod);
  auto* const other = pod ? find_or_add(*pod) : nullptr;
  if (other == nullptr) return;
  if (const auto attempt = other->current) {
    if (attempt->theirs) return;
    // The offers have crossed, or the other side had no room for ours.
    if (!theirs.is_answer) client_.introduce(attempt->own);
    attempt->theirs = theirs;
    attempt->changed.notify_all();
    return;
  }
  if (theirs.is_answer) return;
  // It has lost the link that this side may still have, perhaps by moving to another machine.
  for (const auto& each : std::exchange(other->links, {})) each->end();
  begin_meeting(*pod, *other, theirs);
}

void direct_links::begin_meeting(const net::address& pod, peer& other,
                                 std::optional<packet_link::introduction> theirs) {
  if (meetings_ >= max_meetings) return;
  other.next_offer = steady_now() + retry_after_failure * (1 << std::min(other.failures++, max_doublings));
  if (!identity_) {
    auto made = http_client::make_identity();
    if (!made) return;
    identity_ = std::move(*made);
  }
  auto listener = io::listen_on_tcp(machine_, 0);
  if (!listener) return;
  const auto port = io::local_address(listener->get()).value_or(io::socket_address{}).port;
  packet_link::introduction own{pod.to_string(), machine_, port, identity_->certificate, theirs.has_value()};
  client_.introduce(own);
  own.is_answer = true;

  other.current = std::make_shared<meeting>();
  other.current->own = std::move(own);
  other.current->listener = io::stream(std::move(*listener));
  other.current->theirs = std::move(theirs);
  ++meetings_;
  tasks_->spawn("a direct link", meet(pod, other.current));
}

task<> direct_links::meet(net::address pod, std::shared_ptr<meeting> attempt) {
  const io::on_exit leave([&] {
    attempt->listener.close();
    --meetings_;
    peers_.at(pod).current.reset();
  });
  const auto deadline = steady_now() + meeting_timeout;
  attempt->listener.close_at(deadline);
  while (!attempt->theirs) {
    if (!co_await attempt->changed.wait_until(deadline)) co_return;
  }
  tasks_->spawn("a direct link", call(pod, attempt));
  while (co_await attempt->listener.await_readable()) {
    io::file accepted(accept4(attempt->listener.descriptor(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!accepted && errno != EAGAIN) break;
    if (accepted) co_await secure(pod, attempt, io::stream(std::move(accepted)), true);
  }
}

task<> direct_links::call(net::address pod, std::shared_ptr<meeting> attempt) {
  const auto theirs = attempt->theirs.value();
  if (!may_call(theirs.machine, machine_)) co_return;
  if (own_pod_ > pod) co_await io::sleep_for(second_call_delay);
  if (!attempt->listener.is_open()) co_return;
  const auto socket = co_await io::stream::connect(theirs.machine, theirs.port, steady_now() + handshake_timeout);
  if (socket) co_await secure(pod, attempt, *socket, false);
}

task<> direct_links::secure(net::address pod, std::shared_ptr<meeting> attempt, io::stream socket, bool is_server) {
  socket.close_at(steady_now() + handshake_timeout);
  const auto connection = std::make_shared<http_client::tls_connection>(socket);
  const auto secured =
      co_await connection->start_mutual_tls(is_server, identity_.value(), attempt->theirs.value().certificate);
  auto* const other = secured ? find_or_add(pod) : nullptr;
  if (other == nullptr || other->links.size() >= 2) co_return socket.close();
  attempt->listener.close();
  const packet_link::link::options options{.sends_pings = !is_server};
  other->links.push_back(std::make_shared<packet_link::link>(connection, options));
  other->has_traffic = true;
  other->failures = 0;
  tasks_->spawn("a direct link", serve(pod, other->links.back()));
}

task<> direct_links::serve(net::address pod, std::shared_ptr<packet_link::link> link) {
  const io::on_exit forget([&] {
    const auto other = peers_.find(pod);
    if (other == peers_.end() || std::erase(other->second.links, link) == 0) return;
    other->second.next_offer = steady_now() + retry_after_link;
  });
  const std::function<void(const packet_link::message&)> take = [this, pod](const packet_link::message& next) {
    peers_.at(pod).has_traffic = true;
    client_.take(pod, next);
  };
  co_await packet_link::link::run(link, take);
}

task<> direct_links::end_idle_links() {
  const io::on_exit stop([this] { is_sweeping_ = false; });
  while (!peers_.empty()) {
    co_await io::sleep_for(sweep_period);
    for (auto& [pod, other] : peers_) {
      if (std::exchange(other.has_traffic, false)) continue;
      for (const auto& each : other.links) each->end();
    }
    std::erase_if(peers_, [now = steady_now()](const auto& each) {
      return each.second.links.empty() && !each.second.current && now >= each.second.next_offer;
    });
  }
}

}  // namespace interlink::cluster
