#include "daemon/frontends/kubelet/server/spdy_frames.hpp"

#include "common/util/bytes.hpp"

namespace interlink::links::spdy {
namespace {

constexpr std::size_t head_size = 8;
constexpr std::uint32_t control_bit = 0x8000'0000;
constexpr std::uint32_t spdy_version = 3;
constexpr std::uint32_t fin_flag = 1;
constexpr std::size_t max_control_frame_bytes = 16 << 10;

std::string frame_head(std::uint32_t first_word, std::uint32_t flags, std::size_t length) {
  std::string head;
  append_big_endian(head, first_word, 4);
  append_big_endian(head, flags, 1);
  append_big_endian(head, length, 3);
  return head;
}

}  // namespace

std::string control_frame(control_type type, std::uint32_t id, std::string_view rest) {
  auto frame = frame_head(control_bit | (spdy_version << 16) | std::to_underlying(type), 0, 4 + rest.size());
  append_big_endian(frame, id, 4);
  return frame.append(rest);
}

std::string data_frame(std::uint32_t stream, std::string_view bytes, bool is_last) {
  return frame_head(stream, is_last ? fin_flag : 0, bytes.size()).append(bytes);
}

result<> frame_reader::read_control_frame(std::uint32_t type, bool is_last, std::vector<event>& found) {
  const auto is = [type](control_type known) { return type == std::to_underlying(known); };
  std::string_view rest = body_;
  const auto id = read_big_endian(take_front(rest, 4));
  if (is(control_type::ping)) found.push_back({.type = event::kind::ping, .id = id});
  if (is(control_type::reset)) found.push_back({.type = event::kind::reset, .id = id & ~control_bit});
  if (!is(control_type::syn_stream) && !is(control_type::syn_reply) && !is(control_type::headers)) return {};

  constexpr std::size_t parent_and_priority = 6;
  if (is(control_type::syn_stream)) take_front(rest, parent_and_priority);
  // Even a block that is of no use must be read, since the next one builds on it.
  auto headers = headers_.read(rest);
  if (!headers) return std::unexpected(headers.error());
  if (is(control_type::syn_stream))
    found.push_back({event::kind::opened, id & ~control_bit, is_last, "", std::move(*headers)});
  return {};
}

result<std::vector<event>> frame_reader::feed(std::string_view bytes) {
  std::vector<event> found;
  while (fill_up(head_, head_size, bytes)) {
    std::string_view head = head_;
    const auto first_word = read_big_endian(take_front(head, 4));
    const bool has_fin = (read_big_endian(take_front(head, 1)) & fin_flag) != 0;
    const std::size_t length = read_big_endian(head);

    if ((first_word & control_bit) == 0) {
      const auto chunk = take_front(bytes, length - data_taken_);
      data_taken_ += chunk.size();
      const bool is_last = has_fin && data_taken_ == length;
      if (!chunk.empty() || is_last) found.push_back({event::kind::data, first_word, is_last, std::string(chunk)});
      if (data_taken_ < length) break;
    } else {
      const bool is_our_version = (first_word & ~control_bit) >> 16 == spdy_version;
      if (!is_our_version || length > max_control_frame_bytes) return fail("that is not SPDY/3.1", fault::malformed);
      if (!fill_up(body_, length, bytes)) break;
      if (auto taken = read_control_frame(first_word & UINT16_MAX, has_fin, found); !taken)
        return std::unexpected(taken.error());
    }
    head_.clear();
    body_.clear();
    data_taken_ = 0;
  }
  return found;
}

}  // namespace interlink::links::spdy
