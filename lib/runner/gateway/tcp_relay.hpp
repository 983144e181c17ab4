#pragma once

#include "common/io/stream.hpp"

namespace interlink::gateway {

/// Joins two TCP connections so that they behave as one: each direction ends by itself, and a reset stays a reset.
///
/// It holds no data. Bytes leave one socket's buffer only once the other has taken them, so a slow reader slows the
/// writer, and the kernel's bounds on those buffers are the only ones.
class tcp_relay {
 public:
  enum class side : std::uint8_t { pod, outside };

  tcp_relay(io::stream pod, io::stream outside);
  tcp_relay(const tcp_relay&) = delete;
  tcp_relay& operator=(const tcp_relay&) = delete;
  /// Resets both, unless the pod had ended its output. Then the machine's kernel still delivers that.
  ~tcp_relay();

  /// Carries what one side sends, until that has ended it or the connection fails. One task runs it for each side.
  task<> carry_from(side source);
  /// After that: waits until the connection is over. A reset that comes meanwhile is passed on.
  task<> await_end(side source);

  /// Whether the pod may have sent bytes that have not been passed on.
  [[nodiscard]] bool has_output_pending() const { return pod_.socket.is_open() && !pod_.has_ended; }

 private:
  struct end {
    io::stream socket;
    bool has_ended = false;  // its FIN has been passed on
    bool is_reset = false;   // a write has taken the error, so a read will see only the end of the stream
  };
  enum class progress : std::uint8_t { moved_some, moved_all, destination_is_full, stopped };

  progress move_bytes(end& from, end& to);
  void pass_end(end& from, end& to);
  void reset_both() const;

  end pod_;
  end outside_;
};

}  // namespace interlink::gateway
