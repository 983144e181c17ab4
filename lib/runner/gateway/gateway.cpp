#include "runner/gateway/gateway.hpp"

#include "runner/gateway/socket_options.hpp"

namespace interlink::gateway {
namespace {

result<io::file> bind_on_machine(const net::endpoint& local, bool is_udp) {
  const int type = is_udp ? SOCK_DGRAM : SOCK_STREAM;
  io::file made(socket(net::family_of(local.address()), type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (local.address().is_v6()) set_option(made.get(), SOL_IPV6, IPV6_V6ONLY, 1);
  // Connections that are closing are in no server's way.
  if (!is_udp) set_option(made.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (bind_to(made.get(), local)) return made;

  const int error_number = errno;
  const auto name = cat("port ", local.port(), is_udp ? "/UDP" : "/TCP");
  if (error_number == EACCES) return fail(name + " is the machine's root's to bind", fault::forbidden);
  if (error_number == EADDRINUSE) return fail(name + " is taken", fault::conflict);
  if (error_number == EADDRNOTAVAIL)
    return fail(cat("the machine lacks the hostIP ", local.address().to_string()), fault::conflict);
  return io::system_failure("bind", name, error_number);
}

}  // namespace

gateway::gateway(pod_link link, const limits& bounds)
    : link_(std::move(link)),
      connections_(link_, bounds, tasks_, [this, bounds] { limit_reached_.notify(bounds.outgoing_connections); }),
      datagrams_(link_, bounds, tasks_),
      ports_(link_, connections_, tasks_, [this] { ports_changed_.notify(); }) {
  for (const auto& capture : link_.captures())
    tasks_.supervise("the pod's network", [this, capture] { return read_packets(capture); });
}

result<std::unique_ptr<gateway>> gateway::start(const io::file& pod_network, address_plan addresses, limits bounds) {
  auto link = pod_link::open(pod_network, std::move(addresses));
  if (!link) return std::unexpected(link.error());
  // A machine that forbids such sockets is found now, and not at the pod's first connection.
  if (const auto trial = link->listen(AF_INET, 0); !trial) return std::unexpected(trial.error());
  return std::unique_ptr<gateway>(new gateway(std::move(*link), fit_to_open_file_limit(bounds)));
}

result<> gateway::publish(const k8s::port_mapping& mapping) {
  const auto host_ip = net::parse_address(mapping.host_ip);
  if (host_ip && link_.addresses().link_for(*host_ip) == nullptr)
    return fail(cat("the machine has no IPv6 for the hostIP ", mapping.host_ip), fault::conflict);

  for (const auto& link : link_.addresses().links()) {
    if (host_ip && host_ip->is_v4() != link.pod.is_v4()) continue;
    const auto any = net::address_from_bytes(std::string(net::bytes_of(link.pod).size(), '\0'));
    auto socket = bind_on_machine({host_ip.value_or(any), mapping.on_machine.number}, mapping.on_machine.udp);
    if (!socket) return std::unexpected(socket.error());
    const net::endpoint in_pod(link.pod, mapping.in_pod);
    if (mapping.on_machine.udp) {
      datagrams_.publish(std::move(*socket), in_pod);
    } else {
      ports_.add(std::move(*socket), mapping.on_machine.number, in_pod);
    }
  }
  return {};
}

void gateway::forward(const net::packet& sent, const net::endpoint& remote) {
  if (sent.ends.transport == net::protocol::tcp) return forward(sent, std::bind_front(dial_from_machine, remote));
  if (sent.may_open_flow()) datagrams_.handle(sent, remote);
}

void gateway::forward(const net::packet& sent, dialler chosen) {
  if (sent.is_syn()) return connections_.handle_syn(sent, std::move(chosen));
  if (!sent.is_error) link_.replay(net::with_checksums(sent));
}

bool gateway::read_packet(const io::stream& capture) {
  const auto buffer = packet_buffer();
  const auto size = recv(capture.descriptor(), buffer.data(), buffer.size(), 0);
  if (size < 0) return false;
  const auto packet = net::parse_packet({buffer.data(), static_cast<std::size_t>(size)});
  if (!packet || !packet->may_open_flow()) return true;
  if (packet->is_syn()) connections_.handle_syn(*packet);
  if (packet->ends.transport != net::protocol::tcp) datagrams_.handle(*packet);
  return true;
}

task<> gateway::read_packets(io::stream capture) {
  while (co_await capture.await_readable()) {
    int count = 0;
    while (count < packets_per_turn && read_packet(capture)) ++count;
  }
}

task<> gateway::drain(instant deadline) {
  for (const auto& capture : link_.captures()) {
    bool has_more = true;
    while (has_more && steady_now() < deadline) has_more = read_packet(capture);
  }
  co_await connections_.drain(deadline);
}

}  // namespace interlink::gateway
