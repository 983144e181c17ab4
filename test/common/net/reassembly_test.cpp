#include "common/net/reassembly.hpp"

#include <set>

#include "support/ipv4_packets.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

std::string numbered_datagram(std::size_t size, std::uint32_t sender = 1) {
  std::string payload;
  while (payload.size() < size) payload += std::to_string(payload.size() + sender);
  payload.resize(size);
  return ipv4_packets::packet_of({net::protocol::udp, ipv4_packets::at(sender, 1), ipv4_packets::at(99, 2)}, payload);
}

std::string with_fragment_field_cleared(std::string packet) { return packet.replace(6, 2, 2, '\0'); }

/// How many packets come out.
std::size_t add_fragments(net::reassembler& joiner, const std::vector<std::string>& fragments, instant now = {}) {
  const auto completes = [&](const std::string& each) { return joiner.add(each, now).has_value(); };
  return static_cast<std::size_t>(std::ranges::count_if(fragments, completes));
}

}  // namespace

TEST_CASE("datagrams come out whole and once, however their fragments are mixed") {
  for_all(
      [](std::uint32_t seed) {
        std::mt19937 random(seed);
        std::multiset<std::string> sent;
        std::vector<std::string> fragments;
        for (std::uint32_t sender = 1; sender <= 3; ++sender) {
          const auto part_size = 8 * (69 + (random() % 1000));
          const auto datagram = numbered_datagram(part_size + (random() % (65508 - part_size)), sender);
          sent.insert(with_fragment_field_cleared(datagram));
          std::ranges::copy(ipv4_packets::fragments_of(datagram, part_size), std::back_inserter(fragments));
        }
        fragments.push_back(fragments[random() % fragments.size()]);
        std::ranges::shuffle(fragments, random);

        net::reassembler joiner;
        std::multiset<std::string> joined;
        for (const auto& each : fragments) {
          RC_ASSERT(net::is_fragment(each));
          if (auto whole = joiner.add(each, {})) joined.insert(*whole);
        }
        RC_ASSERT(bool(joined == sent));
      },
      50);
}

TEST_CASE("fragments with a gap or an overlap give no packet") {
  const auto datagram = numbered_datagram(56);
  const auto small = ipv4_packets::fragments_of(datagram, 16);
  const auto large = ipv4_packets::fragments_of(datagram, 32);
  net::reassembler with_gap;
  CHECK(add_fragments(with_gap, {small[0], small[2], small[3]}) == 0);
  // These have as many bytes as the datagram.
  net::reassembler with_overlap;
  CHECK(add_fragments(with_overlap, {large[0], small[1], small[3]}) == 0);
}

TEST_CASE("the largest datagram is joined, and none that is larger or in too many parts") {
  net::reassembler joiner;
  CHECK(add_fragments(joiner, ipv4_packets::fragments_of(numbered_datagram(65507), 552, 1)) == 1);
  CHECK(add_fragments(joiner, ipv4_packets::fragments_of(numbered_datagram(65508), 1480, 2)) == 0);
  CHECK(add_fragments(joiner, ipv4_packets::fragments_of(numbered_datagram(4000), 8, 3)) == 0);
}

TEST_CASE("a part is kept for 30 s, and until 64 later datagrams have begun") {
  const auto parts = [](std::uint16_t identification) {
    return ipv4_packets::fragments_of(numbered_datagram(20), 16, identification);
  };
  const auto completes = [&](std::uint16_t others, duration wait) {
    net::reassembler joiner;
    joiner.add(parts(0)[0], {});
    for (std::uint16_t other = 1; other <= others; ++other) joiner.add(parts(other)[0], instant() + 1s);
    return joiner.add(parts(0)[1], instant() + wait).has_value();
  };
  CHECK(completes(63, 30s));
  CHECK_FALSE(completes(64, 2s));
  CHECK_FALSE(completes(0, 31s));
}
