#include "daemon/jobs/pods/unasked.hpp"

#include "support/property.hpp"

using namespace interlink;

namespace {

const instant first_call = instant() + 24h;

/// Returns the time of the last.
instant ping_for(pods::interlink_calls& calls, instant from, duration length) {
  for (auto now = from; now <= from + length; now += 30s) calls.record_ping(now);
  return from + length;
}

}  // namespace

TEST_CASE("pings alone show that the only interLink ignores a pod, and an outage starts the count again") {
  pods::interlink_calls calls;
  calls.add_node("a");
  CHECK(calls.time_ignored("a", first_call - 5h) == 0s);
  const auto paused = ping_for(calls, first_call, 50min);
  CHECK(calls.time_ignored("a", first_call - 5h) == 50min);
  CHECK(calls.time_ignored("", first_call + 10min) == 40min);
  ping_for(calls, paused + 2h, 1min);
  CHECK(calls.time_ignored("a", first_call) == 1min);
}

TEST_CASE("with two interLinks, only questions about a pod's own node count") {
  pods::interlink_calls calls;
  CHECK((calls.add_node("a") && calls.add_node("b") && !calls.add_node("a") && !calls.add_node("")));
  for (auto now = first_call; now <= first_call + 2h; now += 5s) {
    calls.record_ping(now);
    calls.record_poll("a", now);
  }
  CHECK(calls.time_ignored("a", first_call) == 2h);
  CHECK(calls.time_ignored("b", first_call) == 0s);
  CHECK(calls.time_ignored("", first_call) == 0s);
}

TEST_CASE("a pod is never ignored for longer than since the last question about it") {
  for_all([](const std::vector<std::pair<std::uint8_t, std::uint8_t>>& steps) {
    pods::interlink_calls calls;
    calls.add_node("a");
    auto now = first_call;
    auto last_polled = now;
    for (const auto& [seconds, what] : steps) {
      now += seconds * 1s;
      if (what % 4 == 0) last_polled = now;
      if (what % 4 <= 1) calls.record_poll("a", now);
      if (what % 4 == 2) calls.record_ping(now);
      if (what == 3) calls.add_node("b");
      const auto ignored = calls.time_ignored("a", last_polled);
      const bool is_in_range = ignored >= 0s && ignored <= now - last_polled;
      RC_ASSERT(is_in_range);
    }
  });
}
