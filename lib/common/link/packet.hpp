#pragma once

#include <functional>

#include "common/util/result.hpp"
#include "common/util/text.hpp"

/// What a link carries. Runners outlive the daemon that sent them, so the numbers and their meanings never change.
///
///     TYPE (1 byte)  CHANNEL (1)  SIZE OF THE PAYLOAD (2)  STREAM (4)  PAYLOAD
namespace interlink::link {

/// Names the version of all of this, in the handshake.
inline constexpr std::string_view protocol_name = "interlink.v1";
inline constexpr std::size_t max_payload = 32 << 10;

enum class packet_type : std::uint8_t {
  open,  // the payload is the stream's window
  data,
  credit,  // the payload is how much of the window has come free
  close,
  ping,
  pong,
};

/// What a stream's data is.
enum class channel : std::uint8_t {
  request,  // the opener's first chunk
  input,
  output,
  errors,
  end,      // this side has no more input, or no more output
  resize,   // a terminal's columns and rows, in two bytes each
  outcome,  // the other side's last chunk
};

/// The multiplexer's unit on the wire. It does not own its payload.
struct packet {
  packet_type type = packet_type::data;
  channel on = channel::request;
  std::uint32_t stream = 0;
  std::string_view payload;
};

void append_packet(std::string& out, const packet& next);

/// Keeps no more than one packet. No IO.
class packet_reader {
 public:
  /// Calls `take` for each whole packet, and ends at the first failure.
  result<> feed(std::string_view bytes, const std::function<result<>(const packet&)>& take);

 private:
  std::string header_;
  std::string payload_;
};

}  // namespace interlink::link
