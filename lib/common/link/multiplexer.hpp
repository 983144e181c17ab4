#pragma once

#include <list>
#include <map>

#include "common/io/cancel_scope.hpp"
#include "common/io/connection.hpp"
#include "common/link/packet.hpp"

namespace interlink::link {

/// A stream's window is how much may be on its way in each direction, and so bounds what its reader has to keep.
inline constexpr std::size_t small_window = 64 << 10;
inline constexpr std::size_t large_window = 512 << 10;
/// Part of the protocol: a runner ends a link on which more are opened.
inline constexpr std::size_t max_streams = 128;
/// What exec, attach and port-forward may have of them. The rest is for the journal, volumes, usage and a grace period.
inline constexpr std::size_t max_session_streams = max_streams - 16;

/// The payload of one data packet.
struct chunk {
  channel on = channel::request;
  std::string bytes;
};

class multiplexer;

/// One bidirectional stream of a link. It closes when it is dropped.
class stream {
 public:
  stream(std::shared_ptr<multiplexer> owner, std::uint32_t id, std::size_t window);
  stream(const stream&) = delete;
  stream& operator=(const stream&) = delete;
  ~stream() { close(); }  // NOLINT(bugprone-exception-escape): only for want of memory

  /// Waits for room in the window. False if the stream has been closed, or at the deadline.
  task<bool> send(channel on, std::string bytes, instant deadline = instant::max());
  /// Nothing at the deadline, or once the stream has been closed and all that came before has been taken.
  task<std::optional<chunk>> receive(instant deadline = instant::max());
  task<> await_close();
  /// What has been sent still arrives.
  void close();
  [[nodiscard]] bool is_open() const { return is_open_; }

  /// Lives as long as the stream, such as a quota's permit.
  std::shared_ptr<void> attachment;

 private:
  friend class multiplexer;
  result<> handle_packet(const packet& next);
  void mark_closed();

  std::shared_ptr<multiplexer> owner_;
  std::uint32_t id_;
  std::size_t window_;
  std::size_t credit_;           // what may still be sent
  std::size_t peers_credit_;     // what may still arrive
  std::size_t uncredited_ = 0;   // what has been read from the inbox, and not yet credited to the peer
  std::uint64_t last_send_ = 0;  // the owner's `sends_` when this stream last sent
  std::list<chunk> inbox_;
  bool is_open_ = true;
  io::event changed_;
};

using stream_ptr = std::shared_ptr<stream>;

/// Carries streams on one connection, of which one side opens them all. A stream whose reader is slow holds up no
/// other. A peer that breaks a rule loses the connection.
class multiplexer : public std::enable_shared_from_this<multiplexer> {
 public:
  /// The side that accepts streams passes `accept`.
  explicit multiplexer(std::function<void(stream_ptr)> accept = {}) : accept_(std::move(accept)) {}

  result<stream_ptr> open(std::size_t window);
  /// Serves the connection to its end. The side that has dialled keeps it alive.
  static task<> run(std::shared_ptr<multiplexer> self, std::shared_ptr<io::connection> peer, bool has_dialled);
  /// Closes the connection and all streams.
  void end();
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  /// Whether no stream is open, and nothing waits to be sent.
  [[nodiscard]] bool is_idle() const { return streams_.empty() && !is_writing_; }

  /// What `run` does with the connection's bytes.
  result<> take_input(std::string_view bytes);
  std::string take_output();

 private:
  friend class stream;
  result<> handle_packet(const packet& next);
  result<> handle_open(const packet& next);
  void queue(const packet& next);
  void wake_senders();
  /// Starts work whose exception ends this link.
  void spawn(task<> work);
  static task<> write_outbox(std::shared_ptr<multiplexer> self);
  static task<> keep_alive(std::shared_ptr<multiplexer> self);

  std::function<void(stream_ptr)> accept_;
  std::shared_ptr<io::connection> peer_;
  packet_reader packets_;
  std::map<std::uint32_t, stream*> streams_;
  std::uint32_t last_id_ = 0;
  std::uint64_t sends_ = 0;  // how many chunks have been sent
  std::string outbox_;       // packets that wait for the connection
  bool is_writing_ = false;  // `write_outbox` is running
  bool has_ended_ = false;
  io::cancel_scope tasks_;  // each holds the multiplexer, until `end` cancels it
};

}  // namespace interlink::link
