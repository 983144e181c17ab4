#pragma once

#include <map>

#include "common/io/child.hpp"
#include "common/io/stream.hpp"
#include "common/link/messages.hpp"
#include "common/probe/gate.hpp"
#include "runner/htcondor/journal_writer.hpp"
#include "runner/pod/launch.hpp"

namespace interlink::runner {

/// What the runs of a pod's containers share.
struct pod_facilities {
  const job* self;
  journal_writer* journal;
  image_store images;
  sandbox shared;
  std::string runtime;
  /// To be awaited before a container's process is started.
  std::function<task<result<>>()> permission;
  std::map<std::string, launch_mode> working_modes;  // by image, where a better one has failed
  bool has_started_any = false;
};

/// How a run came to an end.
struct run_end {
  enum class blame : std::uint8_t {
    container,   // the restart policy decides what follows
    pod,         // it can never start
    machine,     // no container can start here
    protection,  // this one cannot have a protection here that it asks for
  };
  journal::termination termination;
  blame on = blame::container;
};

/// The far ends of a process's stdin, stdout and stderr. A terminal is the first two.
struct process_streams {
  io::stream input;
  io::stream output;
  io::stream errors;
};

/// One run of one container, from fetching its image to the end of its log.
class container_run : public std::enable_shared_from_this<container_run> {
 public:
  struct observer {
    std::function<void(std::string reason, std::string message)> preparing;
    std::function<void(std::string message)> pulling;
    std::function<void(const strings& notices)> started;
  };

  container_run(pod_facilities& pod, std::uint32_t index, std::uint32_t number, observer watcher);

  task<run_end> run();
  /// Has a pull that waits for its next try look for a new login.
  void wake() { changed_.notify_all(); }
  /// Runs a command in the container, and kills it at the deadline.
  task<probe::outcome> exec(strings command, instant deadline);
  /// False from the main process's end on, which is before its log is complete.
  [[nodiscard]] bool alive() const { return link_.is_open(); }
  [[nodiscard]] bool has_started() const { return started_; }
  void send_stop_signal();
  /// Also gives up a launch.
  void kill();
  /// The pod as a whole is over its memory limit, and this container is to pay for it.
  void kill_for_pod_memory();
  [[nodiscard]] bool is_killed() const { return killed_; }

  struct session {
    std::uint32_t id = 0;
    process_streams streams;
  };

  /// Starts a command for a user. `await_session` must follow.
  task<result<session>> start_session(strings command, bool terminal);
  /// Its exit code.
  task<int> await_session(std::uint32_t id);
  void kill_session(std::uint32_t id);
  /// Nothing if the shim does not answer in time. The name and the start are left for the caller to fill.
  task<std::optional<link::container_usage>> measure(instant deadline);
  /// Nothing if the shim does not answer in time.
  task<std::optional<shim::held_memory>> measure_memory(shim::page_count how, instant deadline);

  [[nodiscard]] const plan::container& spec() const { return *spec_; }
  /// Closed, unless the container has a console.
  [[nodiscard]] const io::stream& input() const { return input_; }
  /// Sends `listener` the container's output from now on, and returns when either ends.
  task<> attach(link::stream_ptr listener);

 private:
  /// What the shim has said of an order.
  struct answer {
    std::optional<process_streams> streams;
    std::optional<shim::report> last;
  };

  task<result<local_image>> try_image();
  /// Tries again, as a kubelet does, until the site's limit. A new login is tried at once.
  task<result<local_image>> await_image();
  task<run_end> run_contained();
  task<run_end> run_in_best_mode(contained_launch prepared);
  task<run_end> run_on_host();
  /// Starts the shim and follows it to its end. A failure means that the shim never spoke.
  task<result<journal::termination>> follow_shim(io::command launch, shim::start_request start);
  task<std::optional<shim::report>> take_reports();
  [[nodiscard]] journal::termination to_ending(const shim::report& last) const;
  [[nodiscard]] journal::termination killed_for_memory(bool by_kernel) const;
  void take_start(shim::report heard);

  // Orders to the shim, in container_orders.cpp.
  void send(const shim::order& next);
  /// Gives the order an id, and waits for the first answer. That stays in `commands_`.
  task<std::uint32_t> ask(shim::order next, instant deadline);
  void take_answer(shim::report heard);
  [[nodiscard]] process_streams take_streams() const;
  static task<> send_queued(std::shared_ptr<container_run> self);

  static task<> copy_log(std::shared_ptr<container_run> self, io::stream output);
  static task<> keep_complaints(std::shared_ptr<container_run> self, io::stream errors);
  task<> tell_listeners(std::string bytes);

  pod_facilities* pod_;
  const plan::container* spec_;
  std::uint32_t index_;
  std::uint32_t number_;
  observer watcher_;
  std::string directory_;
  int stop_signal_;
  strings mode_notices_;

  io::stream link_;
  std::string unsent_;
  bool sending_ = false;
  std::uint32_t last_id_ = 0;
  std::map<std::uint32_t, answer> commands_;
  io::event changed_;
  int open_pipes_ = 0;
  bool started_ = false;
  bool killed_ = false;
  bool killed_for_pod_memory_ = false;
  bool lacks_protection_ = false;  // the shim has refused to start the command on this machine

  io::stream input_;
  io::stream terminal_;
  std::vector<link::stream_ptr> listeners_;
  link::container_usage usage_;
  instant measured_at_;

  std::uint64_t log_size_ = 0;
  std::string log_end_;
  std::string complaints_;
};

}  // namespace interlink::runner
