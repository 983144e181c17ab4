#include "runner/gateway/gateway.hpp"

#include <netinet/udp.h>
#include <poll.h>

#include "common/io/child.hpp"
#include "common/io/system.hpp"
#include "runner/gateway/namespaces.hpp"
#include "runner/gateway/socket_options.hpp"
#include "support/loopback.hpp"
#include "support/property.hpp"

using namespace interlink;

// The hidden cases run in a network namespace that stands for the machine, and that has these addresses too.
namespace {

constexpr const char* machine_ip = "192.0.2.10";
constexpr const char* storage_ip = "198.51.100.1";
constexpr const char* storage_ipv6 = "2001:db8::1";

net::endpoint at(const char* host, std::uint16_t port) { return {net::parse_address(host).value(), port}; }

/// Runs the loop, and so the gateway, until the socket is ready.
bool becomes_ready(const io::file& socket, short events) {
  return run_until([&] {
    pollfd wanted{socket.get(), events, 0};
    return poll(&wanted, 1, 0) > 0;
  });
}

/// The next bytes, or minus the errno as text.
std::string next_bytes(const io::file& socket, net::endpoint* sender = nullptr) {
  REQUIRE(becomes_ready(socket, POLLIN));
  std::string bytes(70'000, '\0');
  net::endpoint from;
  auto size = static_cast<socklen_t>(from.capacity());
  const auto count = recvfrom(socket.get(), bytes.data(), bytes.size(), 0, from.data(), &size);
  if (sender != nullptr) *sender = from;
  return count < 0 ? cat(-errno) : bytes.substr(0, static_cast<std::size_t>(count));
}

int connect_error(const io::file& socket, const net::endpoint& remote) {
  const int at_once = gateway::connect_to(socket.get(), remote);
  if (at_once != EINPROGRESS) return at_once;
  REQUIRE(becomes_ready(socket, POLLOUT));
  return gateway::take_error(socket.get());
}

io::file next_caller(const io::file& listener, std::string* address = nullptr) {
  REQUIRE(becomes_ready(listener, POLLIN));
  net::endpoint caller;
  auto size = static_cast<socklen_t>(caller.capacity());
  io::file accepted(accept4(listener.get(), caller.data(), &size, SOCK_NONBLOCK));
  if (address != nullptr) *address = caller.address().to_string();
  return accepted;
}

void close_with_reset(io::file& socket) {
  const linger at_once{1, 0};
  setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  socket = io::file();
}

struct pod_behind_gateway {
  enum class place : std::uint8_t { pod, machine };

  explicit pod_behind_gateway(gateway::limits bounds = {}, const char* shown = machine_ip)
      : router(gateway::gateway::start(network, {shown, io::own_addresses(), net::parse_address("127.0.0.53")}, bounds)
                   .value()) {}

  [[nodiscard]] io::file open(place where, const net::endpoint& like, int type = SOCK_STREAM) const {
    io::file made;
    const auto make = [&] {
      made = io::file(socket(net::family_of(like.address()), type | SOCK_NONBLOCK, 0));
      return result<>();
    };
    REQUIRE((where == place::pod ? gateway::run_in_network(network, make) : make()));
    return made;
  }

  [[nodiscard]] io::file serve(place where, const net::endpoint& local, int type = SOCK_STREAM) const {
    auto made = open(where, local, type);
    if (type == SOCK_STREAM) gateway::set_option(made.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    REQUIRE(gateway::bind_to(made.get(), local));
    if (type == SOCK_STREAM) listen(made.get(), 64);
    return made;
  }

  [[nodiscard]] io::file call(place from, const net::endpoint& remote, int type = SOCK_STREAM) const {
    auto made = open(from, remote, type);
    REQUIRE(connect_error(made, remote) == 0);
    return made;
  }

  [[nodiscard]] int error_of_call(place from, const net::endpoint& remote) const {
    return connect_error(open(from, remote), remote);
  }

  io::file network = gateway::make_pod_network().value();
  std::unique_ptr<gateway::gateway> router;
};

constexpr auto in_pod = pod_behind_gateway::place::pod;
constexpr auto on_machine = pod_behind_gateway::place::machine;

}  // namespace

TEST_CASE("the gateway's cases pass in a network namespace of their own") {
  const auto script = cat("ip link set lo up; ip address add ", machine_ip, " dev lo; ip address add ", storage_ip,
                          " dev lo; ip address add ", storage_ipv6, " dev lo nodad;",
                          "echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter; exec \"$0\" '[gateway]'");
  const io::command in_namespace{
      .arguments = {"unshare", "--map-root-user", "--net", "sh", "-ec", script, io::own_program()}};
  const auto done = io::run(io::run_command(in_namespace, {5min}));
  INFO(done.output << done.errors);
  CHECK(done.succeeded());
}

TEST_CASE("a pod's connection half-closes, in both IP versions", "[.gateway]") {
  const pod_behind_gateway pod;
  for (const auto* host : {storage_ip, storage_ipv6}) {
    const auto listener = pod.serve(on_machine, at(host, 80));
    const auto client = pod.call(in_pod, at(host, 80));
    auto server = next_caller(listener);
    REQUIRE(client.write("question"));
    shutdown(client.get(), SHUT_WR);
    CHECK(next_bytes(server) == "question");
    CHECK(next_bytes(server).empty());
    REQUIRE(server.write("answer"));
    server = io::file();
    CHECK(next_bytes(client) == "answer");
    CHECK(next_bytes(client).empty());
  }
}

TEST_CASE("a pod meets a closed port and a missing route as the machine does", "[.gateway]") {
  const pod_behind_gateway pod;
  const auto listener = pod.serve(on_machine, at(storage_ip, 80));
  const auto keeps_the_gateways_listener = pod.call(in_pod, at(storage_ip, 80));
  CHECK(pod.error_of_call(in_pod, at(machine_ip, 80)) == ECONNREFUSED);
  CHECK(pod.error_of_call(in_pod, at(storage_ipv6, 9)) == ECONNREFUSED);
  CHECK(pod.error_of_call(in_pod, at("203.0.113.1", 80)) == ENETUNREACH);
  CHECK(pod.error_of_call(in_pod, at("2001:db8:1::1", 80)) == ENETUNREACH);
  const auto datagrams = pod.call(in_pod, at(storage_ip, 9), SOCK_DGRAM);
  REQUIRE(datagrams.write("anyone?"));
  CHECK(next_bytes(datagrams) == cat(-ECONNREFUSED));
}

TEST_CASE("a reset stays a reset in both directions, also after a half-close", "[.gateway]") {
  const pod_behind_gateway pod;
  const auto listener = pod.serve(on_machine, at(storage_ip, 80));
  for (const bool is_the_pods : {true, false}) {
    auto near = pod.call(in_pod, at(storage_ip, 80));
    auto far = next_caller(listener);
    if (!is_the_pods) std::swap(near, far);
    REQUIRE(near.write("last words"));
    CHECK(next_bytes(far) == "last words");
    close_with_reset(near);
    CHECK(next_bytes(far) == cat(-ECONNRESET));

    near = pod.call(in_pod, at(storage_ip, 80));
    far = next_caller(listener);
    if (!is_the_pods) std::swap(near, far);
    shutdown(near.get(), SHUT_WR);
    CHECK(next_bytes(far).empty());
    close_with_reset(near);
    CHECK(becomes_ready(far, POLLERR));
  }
}

TEST_CASE("a slow reader gets every byte, and the pod's last output outlasts the gateway", "[.gateway]") {
  pod_behind_gateway pod;
  const auto listener = pod.serve(on_machine, at(storage_ip, 80));
  auto client = pod.call(in_pod, at(storage_ip, 80));
  const auto server = next_caller(listener);
  std::string sent;
  std::string received;
  std::mt19937_64 random(test_seed());
  while (sent.size() < 30'000'000) {
    const auto block = std::string(random() % 300'000 + 1, static_cast<char>(random()));
    const auto count = send(client.get(), block.data(), block.size(), 0);
    if (count > 0) sent += block.substr(0, static_cast<std::size_t>(count));
    if (count < 0) received += next_bytes(server);
  }
  while (received.size() < sent.size()) received += next_bytes(server);
  REQUIRE(client.write("the end"));
  client = io::file();
  io::run(pod.router->drain(steady_now() + 60s));
  pod.router.reset();
  for (auto more = next_bytes(server); !more.empty(); more = next_bytes(server)) received += more;
  CHECK(bool(received == sent + "the end"));
}

TEST_CASE("only the resolver is reached on the machine's loopback", "[.gateway]") {
  const pod_behind_gateway pod;
  const auto secret = pod.serve(on_machine, at("127.0.0.1", 7008));
  for (const auto* host : {"127.0.0.1", "0.0.0.0", machine_ip, gateway::ipv4_gateway})
    CHECK(pod.error_of_call(in_pod, at(host, 7008)) == ECONNREFUSED);
  const gateway::address_plan addresses(machine_ip, {}, std::nullopt);
  for (const auto* forged : {"127.0.0.1", "0.0.0.0", "::1", "::ffff:127.0.0.1", gateway::ipv4_gateway})
    CHECK_FALSE(addresses.outside_destination(at(forged, 53)));

  const auto over_tcp = pod.serve(on_machine, at("127.0.0.53", 53));
  CHECK(pod.error_of_call(in_pod, at(gateway::ipv4_gateway, 53)) == 0);
  const auto over_udp = pod.serve(on_machine, at("127.0.0.53", 53), SOCK_DGRAM);
  REQUIRE(pod.call(in_pod, at(gateway::ipv4_gateway, 53), SOCK_DGRAM).write("query"));
  CHECK(next_bytes(over_udp) == "query");
}

TEST_CASE("datagrams of any size pass whole, and those that a sender has joined pass apart", "[.gateway]") {
  const pod_behind_gateway pod;
  for (const auto* host : {storage_ip, storage_ipv6}) {
    const auto server = pod.serve(on_machine, at(host, 4000), SOCK_DGRAM);
    const auto client = pod.call(in_pod, at(host, 4000), SOCK_DGRAM);
    for (const std::size_t size : {1, 1473, 65'000}) {
      const std::string bytes(size, 'u');
      net::endpoint sender;
      REQUIRE(client.write(bytes));
      CHECK(next_bytes(server, &sender).size() == size);
      sendto(server.get(), bytes.data(), size, 0, sender.data(), static_cast<socklen_t>(sender.size()));
      CHECK(next_bytes(client).size() == size);
    }
    gateway::set_option(client.get(), SOL_UDP, UDP_SEGMENT, 3);
    REQUIRE(client.write("onetwo"));
    CHECK(next_bytes(server) == "one");
    CHECK(next_bytes(server) == "two");
  }
}

TEST_CASE("a published port is open only while the pod listens, and shows the caller's address", "[.gateway]") {
  const pod_behind_gateway pod;
  REQUIRE(pod.router->publish({.on_machine = {7777}, .in_pod = 80}));
  const auto only_on_loopback = pod.serve(in_pod, at("127.0.0.1", 80));
  pod.router->refresh_ports();
  CHECK(pod.error_of_call(on_machine, at(machine_ip, 7777)) == ECONNREFUSED);

  auto listener = pod.serve(in_pod, at(machine_ip, 80));
  REQUIRE(run_until([&] { return pod.router->is_port_open(7777); }));
  const std::vector<std::pair<const char*, const char*>> callers{
      {storage_ip, storage_ip}, {machine_ip, machine_ip}, {"127.0.0.1", gateway::ipv4_gateway}};
  for (const auto& [address, seen_as] : callers) {
    const auto caller = pod.call(on_machine, at(address, 7777));
    std::string seen;
    REQUIRE(next_caller(listener, &seen).write("hello"));
    CHECK(seen == seen_as);
    CHECK(next_bytes(caller) == "hello");
  }
  CHECK(pod.error_of_call(on_machine, at(storage_ipv6, 7777)) == ECONNREFUSED);

  listener = io::file();
  pod.router->refresh_ports();
  CHECK(pod.error_of_call(on_machine, at(machine_ip, 7777)) == ECONNREFUSED);
}

TEST_CASE("a published UDP port answers from itself, at its hostIP alone", "[.gateway]") {
  const pod_behind_gateway pod;
  REQUIRE(pod.router->publish({.on_machine = {5353, true}, .in_pod = 53, .host_ip = storage_ip}));
  CHECK(pod.router->publish({.on_machine = {5353, true}, .in_pod = 54}).error().kind == fault::conflict);
  CHECK(pod.router->publish({.on_machine = {1}, .in_pod = 1, .host_ip = "203.0.113.1"}).error().kind ==
        fault::conflict);
  const auto server = pod.serve(in_pod, at("0.0.0.0", 53), SOCK_DGRAM);
  const auto caller = pod.call(on_machine, at(storage_ip, 5353), SOCK_DGRAM);
  REQUIRE(caller.write("query"));
  net::endpoint sender;
  CHECK(next_bytes(server, &sender) == "query");
  CHECK(sender.address().to_string() == storage_ip);
  sendto(server.get(), "answer", 6, 0, sender.data(), static_cast<socklen_t>(sender.size()));
  CHECK(next_bytes(caller) == "answer");
}

TEST_CASE("at the machine's address a pod finds its own ports first, and then the machine's", "[.gateway]") {
  for (const auto* shared : {machine_ip, storage_ipv6}) {
    const pod_behind_gateway pod({}, shared);
    for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
      const auto own = pod.serve(in_pod, at(shared, 29500), type);
      const auto hidden = pod.serve(on_machine, at(shared, 29500), type);
      const auto neighbour = pod.serve(on_machine, at(shared, 8786), type);
      for (const auto& [port, server] : {std::pair{29500, &own}, std::pair{8786, &neighbour}}) {
        const auto client = pod.call(in_pod, at(shared, static_cast<std::uint16_t>(port)), type);
        REQUIRE(client.write("hello"));
        CHECK((type == SOCK_STREAM ? next_bytes(next_caller(*server)) : next_bytes(*server)) == "hello");
      }
    }
  }
}

TEST_CASE("past its bounds a pod's connection is refused, and its oldest flow makes room", "[.gateway]") {
  const pod_behind_gateway pod({.outgoing_connections = 2, .datagram_flows = 2});
  int refusals = 0;
  const auto counting = pod.router->on_connection_limit([&](std::size_t /*bound*/) { ++refusals; });
  const auto listener = pod.serve(on_machine, at(storage_ip, 80));
  auto first = pod.call(in_pod, at(storage_ip, 80));
  const auto second = pod.call(in_pod, at(storage_ip, 80));
  CHECK(pod.error_of_call(in_pod, at(storage_ip, 80)) == ECONNREFUSED);
  CHECK(refusals == 1);
  close_with_reset(first);
  CHECK(run_until([&] { return pod.error_of_call(in_pod, at(storage_ip, 80)) == 0; }));

  const auto server = pod.serve(on_machine, at(storage_ip, 4000), SOCK_DGRAM);
  std::vector<io::file> clients;
  const auto open_files = [] { return io::read_directory("/proc/self/fd").value().size(); };
  const auto before = open_files();
  for (int count = 0; count < 20; ++count) {
    REQUIRE(clients.emplace_back(pod.call(in_pod, at(storage_ip, 4000), SOCK_DGRAM)).write("x"));
    CHECK(next_bytes(server) == "x");
  }
  CHECK(open_files() <= before + clients.size() + 2);
}
