#include "daemon/frontends/kubelet/server/channel_frames.hpp"

#include "daemon/frontends/kubelet/server/requests.hpp"
#include "support/pieces.hpp"
#include "support/property.hpp"

using namespace interlink;
namespace channels = links::channels;

namespace {

channels::subprotocol subprotocol_named(std::string_view name) {
  return channels::negotiate(name, channels::for_commands).value();
}

/// A client's message in any number of frames, with pings between them.
std::string fragmented_message(link::opcode kind, std::string_view message) {
  std::string wire;
  for (const auto& fragment : in_chunks(message)) {
    auto frame = link::encode_frame(std::exchange(kind, link::opcode::continuation), fragment, "mask");
    frame[0] = static_cast<char>(frame[0] & 0x0f);
    wire += frame;
    wire += link::encode_frame(link::opcode::ping, "ping", "mask");
  }
  return wire + link::encode_frame(kind, "", "mask");
}

}  // namespace

TEST_CASE("each channel gives its data back in every subprotocol, however messages and bytes are cut") {
  for_all(
      [](const std::vector<std::string>& payloads) {
        const auto spoken = channels::for_commands.at(*rc::gen::inRange<std::size_t>(0, channels::for_commands.size()));
        std::map<std::uint32_t, std::string> sent;
        std::string wire;
        for (const auto& payload : payloads) {
          const auto channel = *rc::gen::inRange(0U, 5U);
          if (!payload.empty()) sent[channel] += payload;
          const auto binary = std::string(1, static_cast<char>(channel)) + payload;
          wire += spoken.is_base64 ? fragmented_message(link::opcode::text, cat(channel, to_base64(payload)))
                                   : fragmented_message(link::opcode::binary, binary);
        }

        channels::message_reader reader(spoken);
        std::map<std::uint32_t, std::string> received;
        for (const auto& chunk : in_chunks(wire)) {
          const auto found = reader.feed(chunk).value();
          for (const auto& next : found.events) received[next.id] += next.bytes;
        }
        RC_ASSERT(received == sent);
      },
      50);
}

TEST_CASE("only version 5 can close a channel, and text that is not base64 is refused") {
  const auto closing = link::encode_frame(link::opcode::binary, std::string{'\xff', '\0'}, "mask");
  const auto in_5 = channels::message_reader(subprotocol_named("v5.channel.k8s.io")).feed(closing).value();
  CHECK((in_5.events.at(0).id == 0 && in_5.events.at(0).is_last));
  const auto in_4 = channels::message_reader(subprotocol_named("v4.channel.k8s.io")).feed(closing).value();
  CHECK((in_4.events.at(0).id == 255 && !in_4.events.at(0).is_last));

  channels::message_reader base64(subprotocol_named("base64.channel.k8s.io"));
  CHECK_FALSE(base64.feed(link::encode_frame(link::opcode::text, "0a*b=", "mask")));
}

TEST_CASE("the caller's first subprotocol that is known is chosen") {
  CHECK(subprotocol_named("v9.channel.k8s.io, v4.base64.channel.k8s.io,v5.channel.k8s.io").is_base64);
  CHECK(subprotocol_named("").version == 1);
  CHECK_FALSE(channels::negotiate("channel.k8s.io", channels::for_forwards));
}

TEST_CASE("a WebSocket's ports come in one parameter or in several") {
  CHECK(kubelet::read_forward_ports("port=80%2C443&port=80").value() == std::vector<std::uint16_t>{80, 443, 80});
  for (const auto* query : {"", "port=", "port=0", "port=65536", "port=http"})
    CHECK(kubelet::read_forward_ports(query).error().message.starts_with("port: "));
  CHECK_FALSE(kubelet::read_forward_ports("port=" + join(strings(33, "80"), ",")));
}
