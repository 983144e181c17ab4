#pragma once

#include "common/io/cancel_scope.hpp"
#include "common/io/connection.hpp"
#include "common/packet_link/fair_queue.hpp"
#include "common/packet_link/messages.hpp"

namespace interlink::packet_link {

/// One connection that carries packets. As on any network, those for which it has no room are lost.
class link : public std::enable_shared_from_this<link> {
 public:
  struct options {
    bool sends_pings = false;  // one side must
    std::size_t max_payload = max_packet_message;
    queue_limits queue;
    /// Called with the number of messages that the queue has dropped.
    std::function<void(std::size_t)> count_drops;
  };

  link(std::shared_ptr<io::connection> peer, options chosen);

  /// Serves the connection to its end. `take` gets each message but pings and pongs, and must not keep its payload.
  static task<> run(std::shared_ptr<link> self, std::function<void(const message&)> take);

  /// `share` is that of `fair_queue`.
  void send(const message& next, std::uint32_t share);
  /// These go first, and are never dropped. They replace any that have not been sent yet.
  void send_settings(std::string_view json);

  void end();
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] bool is_idle() const { return !is_writing_; }

 private:
  void start_writing();
  void report_drops();
  void set_batch_size(std::size_t bytes);
  void follow_rate(std::size_t written, instant now);
  static task<> write_queue(std::shared_ptr<link> self);
  static task<> keep_alive(std::shared_ptr<link> self);

  std::shared_ptr<io::connection> peer_;
  options options_;
  fair_queue queue_;
  std::size_t batch_bytes_ = 0;
  instant period_began_;  // of the measurement of the rate
  std::size_t period_bytes_ = 0;
  std::string settings_;     // a whole message
  bool is_writing_ = false;  // `write_queue` is running
  bool has_ended_ = false;
  io::cancel_scope tasks_;  // each holds the link, until `end` cancels it
};

}  // namespace interlink::packet_link
