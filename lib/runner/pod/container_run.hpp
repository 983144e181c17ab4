#pragma once

#include "runner/lifecycle/container_fsm.hpp"
#include "runner/pod/container_cgroup.hpp"
#include "runner/pod/container_log.hpp"
#include "runner/pod/container_stats.hpp"
#include "runner/pod/launch.hpp"
#include "runner/pod/pod_context.hpp"
#include "runner/pod/shim_client.hpp"

namespace interlink::runner {

/// One run of one container. It carries out the steps that `lifecycle::container_fsm` decides on.
class container_run : public std::enable_shared_from_this<container_run> {
 public:
  /// Is told how far the run has come.
  struct observer {
    std::function<void()> asked_for_update;
    std::function<void(std::string_view edited_image)> image_chosen;
    std::function<void(const lifecycle::waiting_state&)> waiting;
    std::function<void(std::string message)> pulling;
    std::function<void(std::string_view id)> image_found;
    std::function<void(const strings& notices)> started;
  };

  /// `index` is the container's place in the plan, and `number` counts its runs.
  container_run(pod_context& pod, std::uint32_t index, std::uint32_t number, observer progress);

  /// Returns once the log is complete.
  task<lifecycle::run_outcome> run();
  /// The link has brought logins or an update, or has gone down. A run that waits for one of these goes on.
  void notify_of_link() { changed_.notify_all(); }
  /// The plan has another spec for the container.
  void notify_spec_changed();
  /// Gives a running container the limits that the plan has now.
  void resize();
  void send_stop_signal() { shim_->signal_main(stop_signal_); }
  /// Also gives up a pull or a launch.
  void kill(lifecycle::kill_cause cause = lifecycle::kill_cause::stop);

  /// Whether the main process has started, and not ended.
  [[nodiscard]] bool is_running() const { return fsm_.has_started() && shim_->is_open(); }
  /// See `journal::container_state`.
  [[nodiscard]] bool protects_submounts() const;
  [[nodiscard]] bool is_killed() const { return fsm_.is_killed(); }
  [[nodiscard]] const plan::container& spec() const { return fsm_.spec(); }
  /// It holds the writable layer, of which `copied_bytes` are the image's.
  [[nodiscard]] const std::string& directory() const { return directory_; }
  [[nodiscard]] std::int64_t copied_bytes() const { return copied_bytes_; }
  /// It stays the same from the start of the main process on.
  [[nodiscard]] shim_client& shim() const { return *shim_; }
  [[nodiscard]] container_log& log() const { return *log_; }
  /// The main process's stdin. Closed, unless the container has a console.
  [[nodiscard]] const io::stream& input() const { return input_; }
  /// Nothing if the shim does not respond in time.
  task<std::optional<link::container_usage>> measure_usage(instant deadline);

 private:
  task<> reset_directory();
  task<> configure();
  task<> await_update();
  task<> pull();
  static task<> fetch_image(std::shared_ptr<container_run> self);
  /// The container's own, and those of its volumes.
  task<result<>> get_images(image_store::progress on_progress);
  [[nodiscard]] strings current_logins() const;
  task<> back_off();
  result<std::vector<lifecycle::launch_mode>> prepare();
  result<> choose_pid_namespace(prepared_launch& prepared) const;
  task<> mark_job();
  task<> launch();
  task<> check_runtime();

  /// Returns what the shim is to join it by. Without one, the shim enforces the memory limit.
  io::file make_cgroup();
  void release_cgroup();
  io::command shim_command();
  task<lifecycle::launch_end> run_shim(io::command command, io::file cgroup_procs);
  /// Returns the response about the main process's end, if one comes.
  task<std::optional<shim::response>> follow_main_process();
  void on_started(shim::response response);

  pod_context* pod_;
  std::uint32_t index_;
  bool is_restart_;
  bool has_been_configured_ = false;
  observer observer_;
  std::string directory_;  // for the writable layer and the run's scripts
  lifecycle::container_fsm fsm_;
  io::event changed_;  // a pull has ended, the link has brought something, or the run has been killed

  strings tried_logins_;
  local_image image_;
  string_map pulled_volumes_;  // their directories, by name
  std::optional<prepared_launch> prepared_;
  int stop_signal_;
  std::int64_t copied_bytes_ = 0;

  std::shared_ptr<container_cgroup> cgroup_;  // of the launch, if it has one
  std::string cgroup_error_;                  // why it has none, though the pod has
  std::shared_ptr<shim_client> shim_;
  std::shared_ptr<container_log> log_;
  container_stats stats_;
  io::stream input_;
};

}  // namespace interlink::runner
