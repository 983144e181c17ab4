#include "common/packet_link/fair_queue.hpp"

#include <map>

#include "common/packet_link/messages.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

/// A queue whose messages tell their share and their place in it.
struct numbered_queue {
  void push(std::uint8_t share, std::size_t size, instant now = {}) {
    const std::string payload(size, 'x');
    queue.push(share, packet_link::encode({static_cast<packet_link::message_type>(share), ++pushed[share], payload}),
               now);
  }

  /// The size of the batch.
  std::size_t take(std::size_t max_bytes, instant now = {}) {
    const auto batch = queue.take(max_bytes, now);
    const auto count = [this](const packet_link::message& next) {
      taken[std::to_underlying(next.type)].push_back(next.segment_size);
      bytes_taken[std::to_underlying(next.type)] += next.payload.size();
    };
    packet_link::message_reader(1 << 20).feed(batch, count).value();
    return batch.size();
  }

  packet_link::fair_queue queue;
  std::map<std::uint8_t, std::uint16_t> pushed;
  std::map<std::uint8_t, std::vector<std::uint16_t>> taken;
  std::map<std::uint8_t, std::size_t> bytes_taken;
};

}  // namespace

TEST_CASE("a fair queue keeps its bound and each share's order, and counts all that it loses") {
  for_all([](std::uint32_t seed) {
    std::mt19937 random(seed);
    constexpr std::size_t limit = 50000;
    numbered_queue numbered{packet_link::fair_queue({.bytes = limit})};
    instant now;
    constexpr std::size_t messages = 200;
    for (std::size_t count = 0; count < messages; ++count) {
      const auto size = random() % (random() % 8 == 0 ? 65536 : 1500);
      numbered.push(static_cast<std::uint8_t>(random() % 5), size, now);
      RC_ASSERT(numbered.queue.bytes() <= limit);
      now += 1ms * (random() % 20);
      const auto max_bytes = random() % 10000;
      if (random() % 4 == 0) RC_ASSERT(numbered.take(max_bytes, now) < max_bytes + limit);
    }
    numbered.take(SIZE_MAX, now);
    RC_ASSERT(numbered.queue.empty() && numbered.queue.bytes() == 0);

    auto accounted = numbered.queue.take_drop_count();
    for (const auto& [share, places] : numbered.taken) {
      RC_ASSERT(bool(std::ranges::adjacent_find(places, std::greater_equal()) == places.end()));
      accounted += places.size();
    }
    RC_ASSERT(accounted == messages);
    RC_ASSERT(numbered.queue.take_drop_count() == 0U);
  });
}

TEST_CASE("a flood loses its own messages, and delays another share's by one batch at most") {
  for_all(
      [](std::uint16_t flood_size) {
        numbered_queue numbered{packet_link::fair_queue({.bytes = 256 << 10})};
        for (std::size_t round = 1; round <= 5; ++round) {
          const auto flood = [&] {
            for (std::size_t bytes = 0; bytes < 300000; bytes += flood_size + 256U) numbered.push(1, flood_size);
          };
          flood();
          numbered.push(2, 100);
          flood();
          numbered.take(128 << 10);
          RC_ASSERT(numbered.taken[2].size() == round);
        }
        RC_ASSERT(numbered.queue.take_drop_count() > 0U);
      },
      20);
}

TEST_CASE("busy shares get about as many bytes, whatever the sizes of their messages") {
  for_all(
      [](std::uint32_t seed) {
        std::mt19937 random(seed);
        numbered_queue numbered{packet_link::fair_queue({.bytes = 16 << 20})};
        for (std::uint8_t share = 0; share < 3; ++share) {
          const auto size = 1400 + (random() % 64000);
          for (std::size_t bytes = 0; bytes < 2000000; bytes += size) numbered.push(share, size);
        }
        numbered.take(3000000);
        for (std::uint8_t share = 0; share < 3; ++share) RC_ASSERT(numbered.bytes_taken[share] > 800000U);
      },
      20);
}

TEST_CASE("a message that has waited too long is dropped") {
  numbered_queue numbered;
  numbered.push(1, 10, instant());
  numbered.push(1, 10, instant() + 100ms);
  numbered.take(1000, instant() + 250ms);
  CHECK(numbered.taken[1] == std::vector<std::uint16_t>{2});
  CHECK(numbered.queue.take_drop_count() == 1);
}
