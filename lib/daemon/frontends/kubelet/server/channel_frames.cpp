#include "daemon/frontends/kubelet/server/channel_frames.hpp"

#include <algorithm>

#include "common/util/bytes.hpp"

namespace interlink::links::channels {
namespace {

/// In version 5, a message on this channel has the number of one that the client closes.
constexpr std::uint8_t closing_channel = 255;
constexpr std::size_t base64_group_size = 4;

}  // namespace

result<subprotocol> negotiate(std::string_view offered, std::span<const subprotocol> known) {
  auto names = split(offered, ", ");
  if (names.empty()) names.emplace_back();
  for (const std::string_view name : names) {
    const auto found = std::ranges::find(known, name, &subprotocol::name);
    if (found != known.end()) return *found;
  }
  strings spoken;
  for (const auto& each : known) {
    if (!each.name.empty()) spoken.emplace_back(each.name);
  }
  return fail(cat("over a WebSocket this route speaks only ", join(spoken, ", ")), fault::forbidden);
}

std::string message_frame(const subprotocol& spoken, std::uint32_t channel, std::string_view bytes) {
  std::string message;
  if (spoken.is_base64) {
    append_big_endian(message, '0' + channel, 1);
    return link::encode_frame(link::opcode::text, message + to_base64(bytes), "");
  }
  append_big_endian(message, channel, 1);
  return link::encode_frame(link::opcode::binary, message.append(bytes), "");
}

result<message_reader::content> message_reader::feed(std::string_view bytes) {
  auto frames = frames_.feed(bytes);
  if (!frames) return std::unexpected(frames.error());
  content found{.ping = std::move(frames->ping), .is_closed = frames->is_closed};
  const std::string_view data = frames->data;
  std::size_t begin = 0;
  for (const auto end : frames->message_ends) {
    const auto read = read_part(data.substr(begin, end - begin), true, found.events);
    if (!read) return std::unexpected(read.error());
    begin = end;
  }
  const auto read = read_part(data.substr(begin), false, found.events);
  if (!read) return std::unexpected(read.error());
  return found;
}

result<> message_reader::read_part(std::string_view part, bool ends_message, std::vector<stream_event>& events) {
  if (!channel_) {
    if (part.empty()) return {};
    const auto first = read_big_endian<std::uint8_t>(take_front(part, 1));
    channel_ = static_cast<std::uint8_t>(spoken_.is_base64 ? first - '0' : first);
  }
  const auto channel = *channel_;
  if (ends_message) channel_.reset();

  auto payload = spoken_.is_base64 ? decode_base64(part, ends_message) : result<std::string>(part);
  if (!payload) return std::unexpected(payload.error());
  if (payload->empty()) return {};
  const bool closes_a_channel = spoken_.version >= 5 && channel == closing_channel;
  if (closes_a_channel) {
    events.push_back({.id = static_cast<unsigned char>(payload->front()), .is_last = true});
  } else {
    events.push_back({.id = channel, .bytes = std::move(*payload)});
  }
  return {};
}

result<std::string> message_reader::decode_base64(std::string_view part, bool ends_message) {
  undecoded_ += part;
  // Some encoders break their lines.
  std::erase_if(undecoded_, [](char each) { return each == '\r' || each == '\n'; });
  const auto kept = ends_message ? 0 : undecoded_.size() % base64_group_size;
  auto decoded = from_base64(std::string_view(undecoded_).substr(0, undecoded_.size() - kept));
  keep_end(undecoded_, kept);
  if (!decoded) return fail("a WebSocket message is not base64", fault::malformed);
  return std::move(*decoded);
}

}  // namespace interlink::links::channels
