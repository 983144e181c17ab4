#pragma once

#include <map>

#include "common/io/stream.hpp"
#include "common/io/task_group.hpp"
#include "common/probe/gate.hpp"
#include "runner/shim/protocol.hpp"

namespace interlink::runner {

/// The supervisor's ends of a process's stdin, stdout and stderr. A terminal is the first two.
struct process_streams {
  io::stream input;
  io::stream output;
  io::stream errors;
};

/// The supervisor's side of the socket to one container's shim.
class shim_client : public std::enable_shared_from_this<shim_client> {
 public:
  /// With a closed `socket`, every request fails at once.
  shim_client(io::task_group& tasks, io::stream socket);

  /// False from the main process's end on, which is before its log is complete.
  [[nodiscard]] bool is_open() const { return socket_.is_open(); }
  void close();
  void close_at(instant deadline) const { socket_.close_at(deadline); }

  void start(const shim::start_request& request);
  /// The next response about the main process; nothing once the shim has gone. Other requests get their responses
  /// only while this is awaited.
  task<std::optional<shim::response>> next_main_response();
  /// The descriptors that came with the last `started`.
  [[nodiscard]] process_streams take_streams() const;
  /// The one that follows those.
  [[nodiscard]] io::file take_pid_namespace() const { return socket_.take_descriptor(); }
  void signal_main(int signal) { send({.signal = signal}); }
  void resize(const shim::new_limits& limits) { send({.resizes = limits}); }

  /// Runs a probe's or a hook's command in the container, and kills it at the deadline.
  task<probe::outcome> exec(strings command, instant deadline);
  /// For a request that measures. Nothing if the shim does not respond in time.
  task<std::optional<shim::response>> call(shim::request request, instant deadline);

  /// A command of `kubectl exec`.
  struct session {
    std::uint32_t id = 0;
    process_streams streams;
  };

  /// `await_session` must follow.
  task<result<session>> start_session(strings command, bool terminal);
  /// Its exit code.
  task<int> await_session(std::uint32_t id);
  void kill_session(std::uint32_t id);

 private:
  /// What the shim has responded to a request so far.
  struct pending_request {
    std::optional<process_streams> streams;
    std::optional<shim::response> last;
  };

  void send(const shim::request& request);
  void send_line(const std::string& line);
  static task<> write_queue(std::shared_ptr<shim_client> self);
  /// Gives the request an id, and waits for the first response. That stays in `pending_`.
  task<std::uint32_t> send_and_wait(shim::request request, instant deadline);
  void record(shim::response response);
  /// Ends the request, and returns its last response.
  std::optional<shim::response> finish(std::uint32_t id);

  io::task_group* tasks_;
  io::stream socket_;
  std::string unsent_;
  bool is_writing_ = false;
  std::uint32_t last_id_ = 0;
  std::map<std::uint32_t, pending_request> pending_;
  io::event responded_;
};

}  // namespace interlink::runner
