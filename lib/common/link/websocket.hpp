#pragma once

#include "common/io/cancel_scope.hpp"
#include "common/io/connection.hpp"

/// WebSocket (RFC 6455) as a stream of bytes, which is what lets a link pass an Ingress.
///
/// This is not Beast's websocket::stream. Measured with Boost 1.83, g++ 14 and -Os, without deflate, that adds 320 kB
/// to a static program, 7 kB to each idle connection and 14 s of CPU to the build. The runner that every job carries
/// has 5.4 MB, and an idle link costs the daemon 36 kB.
namespace interlink::link {

enum class opcode : std::uint8_t { continuation = 0, text = 1, binary = 2, close = 8, ping = 9, pong = 10 };

/// A client's frames have a `mask` of four bytes, and a server's have none.
std::string encode_frame(opcode kind, std::string_view payload, std::string_view mask);

/// Takes frames apart as they arrive, and keeps no more than a header and a ping. No IO.
class frame_reader {
 public:
  struct content {
    std::string data;
    std::vector<std::size_t> message_ends;  // offsets in `data`; only with `mode::messages`
    std::optional<std::string> ping;        // the last one
    bool is_closed = false;
  };

  enum class mode : std::uint8_t {
    byte_stream,  // binary frames, whose bounds mean nothing
    messages,     // binary or text
  };

  explicit frame_reader(bool expects_masks, mode reads = mode::byte_stream)
      : expects_masks_(expects_masks), mode_(reads) {}
  result<content> feed(std::string_view bytes);

 private:
  /// False if the header is not whole yet.
  result<bool> read_header(std::string_view& bytes);
  [[nodiscard]] opcode kind() const { return static_cast<opcode>(header_[0] & 0x0f); }

  bool expects_masks_;
  mode mode_;
  std::string header_;
  bool is_in_payload_ = false;
  std::uint64_t length_ = 0;    // of the current frame's payload
  std::uint64_t consumed_ = 0;  // how much of that has been read
  std::string control_payload_;
};

/// A connection after its WebSocket handshake. It sends binary frames, and answers pings.
class websocket final : public io::connection, public std::enable_shared_from_this<websocket> {
 public:
  enum class side : std::uint8_t { client, server };

  /// `unread` is what came with the handshake.
  websocket(std::shared_ptr<io::connection> next_layer, std::string unread, side own_side);

  task<std::string> read() override;
  [[nodiscard]] bool was_cut() const override { return !has_close_frame_; }
  task<bool> write(std::string bytes) override { return send(opcode::binary, std::move(bytes)); }

 private:
  task<bool> send(opcode kind, std::string payload);
  static task<> answer_ping(std::shared_ptr<websocket> self, std::string payload);

  std::shared_ptr<io::connection> next_layer_;
  std::string unread_;
  side side_;
  frame_reader frames_;
  io::semaphore sending_{1};
  bool is_sending_pong_ = false;
  bool is_closed_ = false;
  bool has_close_frame_ = false;
  io::cancel_scope tasks_;
};

}  // namespace interlink::link
