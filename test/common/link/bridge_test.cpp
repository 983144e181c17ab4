#include "common/link/bridge.hpp"

#include "support/loopback.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

task<> run_bridge(io::stream socket, link::stream_ptr peer, link::channel outgoing) {
  co_await link::bridge(std::move(socket), std::move(peer), outgoing);
}

/// A TCP connection from `client` to `server` that passes a link, as port-forward makes it.
struct forwarded_connection {
  forwarded_connection() {
    const auto [near_end, far_end] = listener.connect();
    io::stream from_client;
    io::stream to_server;
    std::tie(client, from_client) = listener.connect();
    std::tie(to_server, server) = listener.connect();
    const auto runner = std::make_shared<link::multiplexer>([this, to_server](link::stream_ptr opened) {
      tasks.spawn("a test", run_bridge(to_server, std::move(opened), link::channel::output));
    });
    tasks.spawn("a test", link::multiplexer::run(runner, std::make_shared<io::connection>(far_end), false));
    tasks.spawn("a test", link::multiplexer::run(daemon, std::make_shared<io::connection>(near_end), false));
    tasks.spawn("a test", run_bridge(from_client, daemon->open(link::large_window).value(), link::channel::input));
  }
  forwarded_connection(const forwarded_connection&) = delete;
  forwarded_connection& operator=(const forwarded_connection&) = delete;
  ~forwarded_connection() { daemon->end(); }  // NOLINT(bugprone-exception-escape)

  loopback_listener listener;
  std::shared_ptr<link::multiplexer> daemon = std::make_shared<link::multiplexer>();
  io::stream client;
  io::stream server;
  mutable io::task_group tasks;
};

task<> send_for_ever(link::stream_ptr peer) {
  for (bool is_sent = true; is_sent;)
    is_sent = co_await peer->send(link::channel::input, std::string(link::max_payload, 'x'));
}

task<> send_once(link::stream_ptr peer, bool* is_sent) { *is_sent = co_await peer->send(link::channel::request, "{}"); }

}  // namespace

TEST_CASE("a forwarded connection ends at one side as it did at the other") {
  const forwarded_connection ends;
  io::run(ends.server.write("a part"));
  REQUIRE(io::run(ends.client.read()) == "a part");
  SECTION("in order") {
    ends.server.close();
    CHECK((io::run(ends.client.read()).empty() && !ends.client.was_cut()));
  }
  SECTION("by the server's reset, after its last bytes") {
    io::run(ends.server.write("sorry"));
    ends.server.reset();
    CHECK(io::run(ends.client.read()) == "sorry");
    CHECK((io::run(ends.client.read()).empty() && ends.client.was_cut()));
  }
  SECTION("by the client's reset") {
    ends.client.reset();
    CHECK((io::run(ends.server.read()).empty() && ends.server.was_cut()));
  }
  SECTION("with the link") {
    ends.daemon->end();
    for (const auto& each : {ends.client, ends.server}) CHECK((io::run(each.read()).empty() && each.was_cut()));
  }
}

TEST_CASE("uploads that keep the link full leave a new stream its turn") {
  const auto daemon = std::make_shared<link::multiplexer>();
  bool is_sent = false;
  io::task_group tasks;
  for (int count = 0; count < 8; ++count)
    tasks.spawn("a test", send_for_ever(daemon->open(link::large_window).value()));
  io::run(io::sleep_for(1ms));
  tasks.spawn("a test", send_once(daemon->open(link::small_window).value(), &is_sent));
  // In the order of their ids, it would come only after the uploads had used up their windows, some 30 rounds.
  for (int round = 0; round < 10 && !is_sent; ++round) {
    io::run(io::sleep_for(1ms));
    daemon->take_output();
  }
  CHECK(is_sent);
  daemon->end();
  io::run(io::sleep_for(1ms));
}
