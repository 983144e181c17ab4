#include "runner/gateway/published_ports.hpp"

#include <algorithm>

#include "runner/gateway/socket_options.hpp"

namespace interlink::gateway {
namespace {

/// The wait for the next look is a twentieth of the time that the pod has taken so far, within these bounds.
constexpr duration min_poll_period = 10ms;
constexpr duration max_poll_period = 1s;
constexpr int poll_period_divisor = 20;

/// With SO_REUSEADDR, which lets it listen beside connections that are closing, a socket that does not listen would
/// leave its port to others.
void set_exclusive(const io::stream& socket, bool is_exclusive) {
  set_option(socket.descriptor(), SOL_SOCKET, SO_REUSEADDR, is_exclusive ? 0 : 1);
}

}  // namespace

published_ports::published_ports(const pod_link& link, tcp_nat& connections, io::task_group& tasks,
                                 std::function<void()> on_change)
    : link_(&link), connections_(&connections), tasks_(&tasks), on_change_(std::move(on_change)) {}

void published_ports::add(io::file socket, std::uint16_t machines_port, net::endpoint in_pod) {
  if (ports_.empty()) tasks_->supervise("the look at the pod's listeners", [this] { return poll(); });
  auto* const added = &ports_.emplace_back();
  added->socket = io::stream(std::move(socket));
  set_exclusive(added->socket, true);
  added->machines_port = machines_port;
  added->in_pod = std::move(in_pod);
  tasks_->supervise(cat("port ", machines_port), [this, added] { return accept_callers(added); });
  refresh();
}

void published_ports::refresh() {
  last_refresh_ = steady_now();
  refreshed_.notify();
  update_all();
}

bool published_ports::is_open(std::uint16_t machines_port) const {
  return std::ranges::any_of(ports_,
                             [=](const port& each) { return each.machines_port == machines_port && each.is_open; });
}

void published_ports::update_all() {
  bool has_changed = false;
  for (auto& each : ports_) has_changed = update(each) || has_changed;
  if (has_changed) on_change_();
}

bool published_ports::update(port& published) {
  const bool pod_listens = link_->has_socket(net::protocol::tcp, published.in_pod);
  if (pod_listens == published.is_open) return false;
  if (pod_listens) {
    // It fails if another program has begun to listen there, and is then tried again.
    set_exclusive(published.socket, false);
    published.is_open = listen(published.socket.descriptor(), SOMAXCONN) == 0;
    set_exclusive(published.socket, !published.is_open);
    published.opened.notify();
    return published.is_open;
  }
  // This ends the listening, and keeps the binding.
  shutdown(published.socket.descriptor(), SHUT_RD);
  set_exclusive(published.socket, true);
  published.is_open = false;
  return true;
}

task<> published_ports::poll() {
  // A server that has only IPv4 leaves the port's other socket closed for good, which is no reason to go on looking.
  const auto is_missing = [this](const port& each) { return !is_open(each.machines_port); };
  for (;;) {
    const auto waited = steady_now() - last_refresh_;
    const bool is_settled = std::ranges::none_of(ports_, is_missing) && waited > poll_period_divisor * max_poll_period;
    const auto period = std::clamp<duration>(waited / poll_period_divisor, min_poll_period, max_poll_period);
    co_await refreshed_.wait_until(is_settled ? instant::max() : steady_now() + period);
    update_all();
  }
}

task<> published_ports::accept_callers(port* published) {
  for (;;) {
    while (!published->is_open) co_await published->opened.wait_until();
    co_await published->socket.await_readable();
    auto room = co_await connections_->await_room();
    net::endpoint caller;
    auto size = static_cast<socklen_t>(caller.capacity());
    io::file accepted(accept4(published->socket.descriptor(), caller.data(), &size, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!accepted) {
      if (errno == EMFILE || errno == ENFILE) co_await io::sleep_for(100ms);
      continue;
    }
    if (!link_->addresses().allows_caller(net::protocol::tcp, caller.address(), published->in_pod.port())) {
      io::stream(std::move(accepted)).reset();
      continue;
    }
    const net::flow ends{net::protocol::tcp, link_->addresses().source_in_pod(caller), published->in_pod};
    connections_->forward(io::stream(std::move(accepted)), ends, std::move(room), [this] { refresh(); });
  }
}

}  // namespace interlink::gateway
