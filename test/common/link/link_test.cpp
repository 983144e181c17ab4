#include "common/link/messages.hpp"
#include "common/link/websocket.hpp"
#include "common/plan/plan.hpp"
#include "common/util/bytes.hpp"
#include "common/util/stored.hpp"
#include "support/pieces.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;
using link::channel;
using link::packet_type;

namespace {

/// The two ends of a link, with the test as the network.
struct both_ends {
  std::vector<link::stream_ptr> accepted;
  std::shared_ptr<link::multiplexer> daemon = std::make_shared<link::multiplexer>();
  std::shared_ptr<link::multiplexer> runner =
      std::make_shared<link::multiplexer>([this](link::stream_ptr opened) { accepted.push_back(std::move(opened)); });

  [[nodiscard]] bool exchange() const {
    return runner->take_input(daemon->take_output()) && daemon->take_input(runner->take_output());
  }
};

bool send_now(const link::stream_ptr& peer, std::string bytes) {
  return io::run(peer->send(channel::output, std::move(bytes), steady_now()));
}

std::string receive_all(const link::stream_ptr& peer) {
  std::string bytes;
  while (const auto next = io::run(peer->receive(steady_now()))) bytes += next->bytes;
  return bytes;
}

std::string packet_of(packet_type type, std::uint32_t stream, std::string_view payload) {
  std::string bytes;
  link::append_packet(bytes, {.type = type, .stream = stream, .payload = payload});
  return bytes;
}

std::string four_bytes(std::size_t amount) {
  std::string bytes;
  append_big_endian(bytes, amount, 4);
  return bytes;
}

}  // namespace

TEST_CASE("WebSocket frames give their bytes back however they are cut") {
  for_all(
      [](const std::vector<std::string>& payloads, bool is_masked) {
        const std::string_view mask = is_masked ? "mask" : "";
        const std::string large(*rc::gen::element<std::size_t>(0, 125, 126, 65535, 65536), 'x');
        auto wire =
            link::encode_frame(link::opcode::binary, large, mask) + link::encode_frame(link::opcode::ping, "p", mask);
        for (const auto& each : payloads) wire += link::encode_frame(link::opcode::binary, each, mask);

        link::frame_reader reader(is_masked);
        std::string data;
        std::string pings;
        for (const auto& chunk : in_chunks(wire)) {
          const auto found = reader.feed(chunk).value();
          data += found.data;
          pings += found.ping.value_or("");
        }
        RC_ASSERT(data == large + join(payloads, ""));
        RC_ASSERT(pings == "p");
      },
      50);
}

TEST_CASE("a frame that breaks a rule of WebSocket is refused") {
  CHECK_FALSE(link::frame_reader(true).feed(link::encode_frame(link::opcode::binary, "a", "")));
  CHECK_FALSE(link::frame_reader(false).feed(link::encode_frame(link::opcode::binary, "a", "mask")));
  CHECK_FALSE(link::frame_reader(false).feed(link::encode_frame(link::opcode::ping, std::string(126, 'p'), "")));
  CHECK_FALSE(link::frame_reader(false).feed("\x81\x01t"));
}

TEST_CASE("each stream delivers what was sent on it, in order, under any interleaving") {
  for_all(
      [](const std::vector<std::pair<std::uint8_t, std::string>>& steps) {
        both_ends ends;
        const std::array opened{ends.daemon->open(link::small_window).value(),
                                ends.daemon->open(link::small_window).value()};
        std::array<std::string, 2> sent;
        for (const auto& [choice, bytes] : steps) {
          RC_ASSERT(send_now(opened.at(choice % 2), bytes));
          sent.at(choice % 2) += bytes;
        }
        for (const auto& chunk : in_chunks(ends.daemon->take_output()))
          RC_ASSERT(ends.runner->take_input(chunk).has_value());
        RC_ASSERT(receive_all(ends.accepted.at(0)) == sent[0]);
        RC_ASSERT(receive_all(ends.accepted.at(1)) == sent[1]);
      },
      50);
}

TEST_CASE("a stream that nobody reads fills its window and holds up no other") {
  both_ends ends;
  const auto stalled = ends.daemon->open(link::small_window).value();
  const auto lively = ends.daemon->open(link::small_window).value();
  const std::string block(1000, 'x');
  std::size_t sent = 0;
  while (send_now(stalled, block)) sent += block.size();
  CHECK((sent > link::small_window / 2 && sent <= link::small_window));

  REQUIRE((send_now(lively, "through") && ends.exchange()));
  CHECK(receive_all(ends.accepted.at(1)) == "through");
  CHECK(receive_all(ends.accepted.at(0)).size() == sent);
  CHECK((ends.exchange() && send_now(stalled, block)));
}

TEST_CASE("a peer that breaks a rule of the link loses it") {
  both_ends ends;
  const auto opened = ends.daemon->open(link::small_window).value();
  const auto largest = packet_of(packet_type::data, 1, std::string(link::max_payload, 'x'));
  SECTION("more than the window") { CHECK_FALSE(ends.daemon->take_input(largest + largest)); }
  SECTION("credit that was never spent") {
    CHECK_FALSE(ends.daemon->take_input(packet_of(packet_type::credit, 1, four_bytes(1))));
  }
  SECTION("too large a packet") {
    CHECK_FALSE(ends.daemon->take_input(packet_of(packet_type::data, 1, std::string(link::max_payload + 1, 'x'))));
  }
  SECTION("a stream opened towards the daemon") {
    CHECK_FALSE(ends.daemon->take_input(packet_of(packet_type::open, 2, four_bytes(link::small_window))));
  }
  SECTION("too many streams") {
    const auto opens = [&](std::uint32_t id) {
      return ends.runner->take_input(packet_of(packet_type::open, id, four_bytes(link::small_window))).has_value();
    };
    for (std::uint32_t id = 1; id <= link::max_streams; ++id) REQUIRE(opens(id));
    CHECK_FALSE(opens(1000));
  }
}

TEST_CASE("the packets of interlink.v1 keep their bytes") {
  using namespace std::string_literals;
  both_ends ends;
  const link::request request{.what = link::request_type::exec, .name = "main", .command = {"id"}};
  const auto opened = io::run(link::begin(ends.daemon, request)).value();
  CHECK(ends.daemon->take_output() == "\0\0\0\4\0\0\0\1\0\x08\0\0\1\0\0\x39\0\0\0\1"s +
                                          R"({"what":"exec","name":"main","command":["id"],"after":{}})");
}

TEST_CASE("a stream that is cut off, or ends in nonsense, is no success") {
  CHECK_FALSE(link::outcome_in(std::nullopt).error_message.empty());
  CHECK_FALSE(link::outcome_in(link::chunk{channel::outcome, "{"}).error_message.empty());
  CHECK(link::outcome_in(link::chunk{channel::outcome, R"({"code":3})"}).code == 3);
}

TEST_CASE("a plan with a link opens whole") {
  const auto stored = source_file("test/formats/linked/interlink-plan.json");
  const auto plan = plan::decode(stored).value();
  CHECK(plan.link.value().url.starts_with("https://"));
  CHECK(plan::encode(plan) == trim(stored));
}
