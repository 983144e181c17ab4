#include <unistd.h>

#include "common/io/peer_user.hpp"
#include "common/io/quota.hpp"
#include "support/loopback.hpp"
#include "support/metric_value.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

std::vector<io::quota::permit> take_all(io::quota& shared, const std::string& holder) {
  std::vector<io::quota::permit> taken;
  while (auto next = shared.take(holder)) taken.push_back(std::move(next));
  return taken;
}

/// The caller's end and the listener's, or nothing where the machine lacks such an address.
std::optional<std::pair<io::stream, io::file>> connect_over(const std::string& listening, const std::string& dialled) {
  const auto listener = io::listen_on_tcp(listening, 0);
  if (!listener) return std::nullopt;
  const auto port = io::local_address(listener->get())->port;
  auto caller = io::run(io::stream::connect(dialled, port, steady_now() + 60s)).value();
  return std::pair(std::move(caller), io::file(accept(listener->get(), nullptr, nullptr)));
}

}  // namespace

TEST_CASE("each holder of a quota leaves a part for the next, and refusals are counted") {
  io::quota shared("tested", {.total = 64});
  auto first = take_all(shared, "first");
  const auto second = take_all(shared, "second");
  CHECK((first.size() == 48 && second.size() == 12 && shared.take("third")));
  CHECK(metric_value(R"(interlink_limit_refusals_total{limit="tested"})") == 2);
  first.clear();
  CHECK(shared.take("second"));
}

TEST_CASE("a quota keeps its bounds, and refuses a newcomer only when nothing is free") {
  for_all([](const std::vector<std::uint8_t>& steps) {
    io::quota shared("property", {.total = 10, .per_holder = 4});
    std::multimap<std::string, io::quota::permit> held;
    for (const auto step : steps) {
      const auto holder = cat(step % 7);
      if (step >= 200 && held.contains(holder)) {
        held.erase(held.find(holder));
      } else if (auto permit = shared.take(holder)) {
        held.emplace(holder, std::move(permit));
      } else {
        RC_ASSERT(held.contains(holder) || held.size() == 10U);
      }
      RC_ASSERT(held.size() <= 10U && held.count(holder) <= 4U);
    }
  });
}

TEST_CASE("neither a pod nor a namespace can take all of a quota") {
  io::pod_quota shared("pods", "things", 4, 2);
  const std::array held{shared.take({"a", "1"}).value(), shared.take({"a", "1"}).value()};
  CHECK(shared.take({"a", "1"}).error().message == "the pod has 2 things already");
  const auto third = shared.take({"a", "2"}).value();
  CHECK(shared.take({"a", "3"}).error().message.contains("namespace"));
  CHECK(shared.take({"b", "4"}));
}

TEST_CASE("the kernel names a local caller's user in each address family, and nobody's once it has closed") {
  const std::vector<std::pair<std::string, std::string>> ways{
      {"127.0.0.1", "127.0.0.1"}, {"127.0.0.9", "127.0.0.9"}, {"::1", "::1"}, {"::ffff:127.0.0.1", "::ffff:127.0.0.1"}};
  for (const auto& [listening, dialled] : ways) {
    INFO(listening);
    const auto ends = connect_over(listening, dialled);
    if (!ends && listening.contains(':')) continue;
    const auto& [caller, accepted] = ends.value();
    const auto from = io::peer_address(accepted.get()).value();
    const auto to = io::local_address(accepted.get()).value();
    CHECK(to.is_loopback());
    shutdown(caller.descriptor(), SHUT_WR);
    CHECK(io::peer_user(accepted.get()).value() == geteuid());
    CHECK(io::owner_in_socket_tables(from, to) == geteuid());

    // What remains of a closed socket is shown as root's.
    caller.close();
    CHECK_FALSE(io::peer_user(accepted.get()));
    CHECK_FALSE(io::owner_in_socket_tables(from, to));
  }
}

TEST_CASE("a caller that has reset its connection is not taken for another machine's") {
  const auto [caller, accepted] = connect_over("127.0.0.1", "127.0.0.1").value();
  caller.reset();
  CHECK_FALSE(io::peer_user(accepted.get()));
}
