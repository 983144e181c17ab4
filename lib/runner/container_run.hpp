#pragma once

#include <map>

#include "os/child.hpp"
#include "os/stream.hpp"
#include "probe/gate.hpp"
#include "runner/journal_writer.hpp"
#include "runner/launch.hpp"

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
    container,  // the restart policy decides what follows
    pod,        // it can never start
    machine,    // no container can start here
  };
  journal::ending ending;
  blame on = blame::container;
};

/// One run of one container, from fetching its image to the end of its log.
class container_run : public std::enable_shared_from_this<container_run> {
 public:
  struct observer {
    std::function<void(std::string reason, std::string message)> preparing;
    std::function<void(const strings& notices)> started;
  };

  container_run(pod_facilities& pod, std::uint32_t index, std::uint32_t number, observer watcher);

  task<run_end> run();
  /// Runs a command in the container, and kills it at the deadline.
  task<probe::outcome> exec(strings command, instant deadline);
  /// False from the main process's end on, which is before its log is complete.
  [[nodiscard]] bool alive() const { return link_.is_open(); }
  void send_stop_signal();
  /// Also gives up a launch.
  void kill();

 private:
  task<result<local_image>> try_image();
  /// Tries again, as a kubelet does, until the site's limit.
  task<result<local_image>> await_image();
  task<run_end> run_contained();
  task<run_end> run_in_best_mode(contained_launch prepared);
  task<run_end> run_on_host();
  /// Starts the shim and follows it to its end. A failure means that the shim never spoke.
  task<result<journal::ending>> follow_shim(os::command launch, container::start_order start);
  task<std::optional<container::report>> take_reports();
  [[nodiscard]] journal::ending to_ending(const container::report& last) const;
  [[nodiscard]] journal::ending killed_for_memory(bool by_kernel) const;
  void send(const container::order& next);

  static task<> copy_log(std::shared_ptr<container_run> self, os::stream output);
  static task<> keep_complaints(std::shared_ptr<container_run> self, os::stream errors);
  static task<> send_queued(std::shared_ptr<container_run> self);

  pod_facilities* pod_;
  const plan::container* spec_;
  std::uint32_t index_;
  std::uint32_t number_;
  observer watcher_;
  std::string folder_;
  int stop_signal_;
  strings mode_notices_;

  os::stream link_;
  std::string unsent_;
  bool sending_ = false;
  std::uint32_t last_id_ = 0;
  std::map<std::uint32_t, std::optional<container::report>> commands_;
  os::event changed_;
  int open_pipes_ = 0;
  bool started_ = false;
  bool killed_ = false;

  std::uint64_t log_size_ = 0;
  std::string log_end_;
  std::string complaints_;
};

}  // namespace interlink::runner
