#pragma once

#include <map>

#include "os/child.hpp"
#include "os/stream.hpp"
#include "probe/gate.hpp"
#include "runner/images.hpp"
#include "runner/journal_writer.hpp"
#include "runner/runtime.hpp"
#include "runner/shim_protocol.hpp"

namespace interlink::runner {

/// What the runs of a pod's containers share.
struct pod_facilities {
  const job* self;
  journal_writer* journal;
  image_store images;
  layer best_layer = layer::disk;  // lowered once a container has started only with less
};

/// One run of one container, from fetching its image to the end of its log.
class container_run : public std::enable_shared_from_this<container_run> {
 public:
  struct observer {
    std::function<void(std::string)> preparing;
    std::function<void()> started;
  };

  container_run(pod_facilities& pod, std::uint32_t index, std::uint32_t number, observer watcher);

  task<journal::ending> run();
  /// Runs a command in the container, and kills it at the deadline.
  task<probe::outcome> exec(strings command, instant deadline);
  /// False from the main process's end on, which is before its log is complete.
  [[nodiscard]] bool alive() const { return link_.is_open(); }
  void send_stop_signal();
  /// Also gives up a launch.
  void kill();

 private:
  task<result<image>> find_image(std::string runtime);
  task<journal::ending> run_contained();
  task<journal::ending> run_on_host();
  /// Starts the shim and follows it to its end. A failure means that the shim never spoke.
  task<result<journal::ending>> follow_shim(os::command launch, start_order start);
  task<std::optional<report>> take_reports();
  [[nodiscard]] start_order base_order() const;
  [[nodiscard]] journal::ending to_ending(const report& last) const;
  void send(const order& next);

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

  os::stream link_;
  std::string unsent_;
  bool sending_ = false;
  std::uint32_t last_id_ = 0;
  std::map<std::uint32_t, std::optional<report>> commands_;
  os::event changed_;
  int open_pipes_ = 0;
  bool started_ = false;
  bool killed_ = false;

  std::uint64_t log_size_ = 0;
  std::string log_end_;
  std::string complaints_;
};

}  // namespace interlink::runner
