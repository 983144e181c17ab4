#include "common/link/websocket.hpp"

#include <sys/random.h>

#include <array>
#include <cstring>

#include "common/util/bytes.hpp"

namespace interlink::link {
namespace {

constexpr unsigned final_bit = 0x80;
constexpr unsigned reserved_bits = 0x70;
constexpr unsigned mask_bit = 0x80;
constexpr std::size_t mask_size = 4;
constexpr unsigned max_short_payload = 125;
// In place of a length, these say how many bytes it takes.
constexpr unsigned two_byte_length = 126;
constexpr unsigned eight_byte_length = 127;

/// `offset` is that of the bytes in their frame's payload.
void apply_mask(std::span<char> bytes, std::string_view mask, std::uint64_t offset) {
  if (mask.empty()) return;
  using wide_word = std::uint64_t __attribute__((vector_size(16)));
  std::array<char, sizeof(wide_word)> pattern{};
  for (std::size_t index = 0; index < pattern.size(); ++index) pattern.at(index) = mask[(offset + index) % mask_size];
  const auto wide_pattern = std::bit_cast<wide_word>(pattern);
  for (; bytes.size() >= pattern.size(); bytes = bytes.subspan(pattern.size())) {
    wide_word word{};
    std::memcpy(&word, bytes.data(), sizeof word);
    word ^= wide_pattern;
    std::memcpy(bytes.data(), &word, sizeof word);
  }
  for (std::size_t index = 0; index < bytes.size(); ++index)
    bytes[index] = static_cast<char>(bytes[index] ^ pattern.at(index));
}

std::size_t size_of_length(unsigned short_length) {
  if (short_length == two_byte_length) return 2;
  return short_length == eight_byte_length ? 8 : 0;
}

bool is_control(opcode kind) { return kind == opcode::close || kind == opcode::ping || kind == opcode::pong; }

bool is_data(opcode kind) { return kind == opcode::text || kind == opcode::binary || kind == opcode::continuation; }

}  // namespace

std::string encode_frame(opcode kind, std::string_view payload, std::string_view mask) {
  auto short_length = payload.size();
  if (payload.size() > max_short_payload) short_length = two_byte_length;
  if (payload.size() > UINT16_MAX) short_length = eight_byte_length;

  std::string frame;
  append_big_endian(frame, final_bit | std::to_underlying(kind), 1);
  append_big_endian(frame, short_length | (mask.empty() ? 0 : mask_bit), 1);
  append_big_endian(frame, payload.size(), size_of_length(short_length));
  frame.append(mask).append(payload);
  apply_mask(std::span(frame).last(payload.size()), mask, 0);
  return frame;
}

result<bool> frame_reader::read_header(std::string_view& bytes) {
  if (!fill_up(header_, 2, bytes)) return false;
  const unsigned flags = static_cast<unsigned char>(header_[0]);
  const unsigned second = static_cast<unsigned char>(header_[1]);
  const auto short_length = second & ~mask_bit;
  const bool is_valid_control = is_control(kind()) && (flags & final_bit) != 0 && short_length <= max_short_payload;
  const bool is_valid_data = is_data(kind()) && (kind() != opcode::text || mode_ == mode::messages);
  if ((flags & reserved_bits) != 0 || (!is_valid_data && !is_valid_control))
    return fail("a WebSocket frame is of an unexpected kind", fault::malformed);
  if (((second & mask_bit) != 0) != expects_masks_)
    return fail("a WebSocket frame is wrongly masked", fault::malformed);

  const auto length_size = size_of_length(short_length);
  if (!fill_up(header_, 2 + length_size + (expects_masks_ ? mask_size : 0), bytes)) return false;
  length_ = length_size == 0 ? short_length : read_big_endian<std::uint64_t>(header_.substr(2, length_size));
  consumed_ = 0;
  return true;
}

result<frame_reader::content> frame_reader::feed(std::string_view bytes) {
  content found;
  found.data.reserve(bytes.size());
  while (!bytes.empty() && !found.is_closed) {
    if (!is_in_payload_) {
      const auto is_whole = read_header(bytes);
      if (!is_whole) return std::unexpected(is_whole.error());
      if (!*is_whole) break;
    }
    const auto chunk = take_front(bytes, length_ - consumed_);
    auto& target = is_data(kind()) ? found.data : control_payload_;
    target += chunk;
    const auto mask = std::string_view(header_).substr(header_.size() - (expects_masks_ ? mask_size : 0));
    apply_mask(std::span(target).last(chunk.size()), mask, consumed_);
    consumed_ += chunk.size();
    is_in_payload_ = consumed_ < length_;
    if (is_in_payload_) break;

    const bool ends_message = is_data(kind()) && (static_cast<unsigned char>(header_[0]) & final_bit) != 0;
    if (ends_message && mode_ == mode::messages) found.message_ends.push_back(found.data.size());
    if (kind() == opcode::ping) found.ping = control_payload_;
    found.is_closed = kind() == opcode::close;
    control_payload_.clear();
    header_.clear();
  }
  return found;
}

websocket::websocket(std::shared_ptr<io::connection> next_layer, std::string unread, side own_side)
    : connection(next_layer->socket()),
      next_layer_(std::move(next_layer)),
      unread_(std::move(unread)),
      side_(own_side),
      frames_(own_side == side::server) {}

task<std::string> websocket::read() {
  while (!is_closed_) {
    auto bytes = std::exchange(unread_, {});
    if (bytes.empty()) bytes = co_await next_layer_->read();
    auto found = frames_.feed(bytes);
    if (bytes.empty() || !found) break;
    is_closed_ = has_close_frame_ = found->is_closed;
    if (found->ping && !std::exchange(is_sending_pong_, true)) {
      tasks_.spawn("a WebSocket", answer_ping(shared_from_this(), *found->ping), [tcp = socket()] { tcp.close(); });
    }
    if (!found->data.empty()) co_return std::move(found->data);
  }
  is_closed_ = true;
  co_return std::string();
}

task<bool> websocket::send(opcode kind, std::string payload) {
  std::string mask(side_ == side::client ? mask_size : 0, '\0');
  if (!mask.empty() && getentropy(mask.data(), mask.size()) != 0) co_return false;
  const auto permit = co_await sending_.acquire();
  co_return co_await next_layer_->write(encode_frame(kind, payload, mask));
}

task<> websocket::answer_ping(std::shared_ptr<websocket> self, std::string payload) {
  co_await self->send(opcode::pong, std::move(payload));
  self->is_sending_pong_ = false;
}

}  // namespace interlink::link
