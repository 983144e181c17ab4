#include "runner/cluster/name_service.hpp"

#include "common/io/sockets.hpp"
#include "runner/cluster/dns_over_tcp.hpp"
#include "runner/gateway/namespaces.hpp"
#include "runner/gateway/socket_options.hpp"

namespace interlink::cluster {
namespace {

constexpr duration dns_connect_timeout = 3s;

}  // namespace

void name_service::follow(const packet_link::pod_settings& settings, std::vector<net::ipv4_range> ranges) {
  ranges_ = std::move(ranges);
  cluster_dns_.reset();
  const auto server = net::parse_address(settings.cluster_dns);
  if (server && settings.may_resolve) cluster_dns_.emplace(*server, gateway::dns_port);
}

bool name_service::intercept(const net::packet& sent, const flow_table& flows) {
  if (sent.ends.destination != cluster_dns_ || sent.is_error) return false;
  if (sent.ends.transport == net::protocol::udp) {
    if (names_.is_for_cluster(sent.payload, ranges_)) return false;
    gateway_->forward(sent, {names_.server_for(sent.payload), gateway::dns_port});
    return true;
  }
  const bool is_our_own = own_ports_.contains(sent.ends.source.port()) || flows.knows(sent.ends);
  if (sent.ends.transport != net::protocol::tcp || is_our_own) return false;
  gateway_->forward(sent, [this] { return accept_connection(); });
  return true;
}

task<std::expected<io::stream, int>> name_service::accept_connection() {
  auto ends = io::make_socket_pair();
  if (!ends) co_return std::unexpected(EMFILE);
  tasks_->spawn("a DNS connection",
                serve_dns_over_tcp(io::stream(std::move(ends->reader)), std::bind_front(&name_service::resolve, this)));
  co_return io::stream(std::move(ends->writer));
}

task<std::string> name_service::resolve(std::string query) {
  if (names_.is_for_cluster(query, ranges_)) return ask_cluster(std::move(query));
  return ask_machine(std::move(query));
}

task<std::string> name_service::ask_cluster(std::string query) {
  io::file made;
  (void)gateway::run_in_network(*pod_network_, [&made] {
    made = io::file(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    return result<>();
  });
  if (!cluster_dns_ || gateway::connect_to(made.get(), *cluster_dns_) != EINPROGRESS) co_return std::string();
  // The SYN is read on a later turn of the loop.
  const auto port = io::local_address(made.get()).value_or(io::socket_address{}).port;
  own_ports_.insert(port);
  const io::on_exit forget([this, port] { own_ports_.erase(port); });
  co_return co_await ask_over_tcp(io::stream(std::move(made)), std::move(query));
}

task<std::string> name_service::ask_machine(std::string query) {
  for (std::size_t tries = 0; tries < names_.server_count(); ++tries) {
    const auto server = co_await io::stream::connect(names_.current_server().to_string(), gateway::dns_port,
                                                     steady_now() + dns_connect_timeout);
    if (server) co_return co_await ask_over_tcp(*server, std::move(query));
    names_.skip_server();
  }
  co_return std::string();
}

}  // namespace interlink::cluster
