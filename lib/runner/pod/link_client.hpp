#pragma once

#include <set>

#include "runner/pod/container_manager.hpp"
#include "runner/pod/usage_reporter.hpp"

namespace interlink::runner {

/// Keeps the pod's link up, and serves the daemon's requests on it. Without one in the plan it does nothing.
class link_client {
 public:
  struct observer {
    /// `error_message`, `is_refresh_over` or `has_tokens` has changed.
    std::function<void()> changed;
    /// The pod has been deleted with this grace period.
    std::function<void(int seconds)> grace_period;
    /// See `gang_barrier`.
    std::function<void()> start;
    std::function<void(std::string reason)> requeue;
  };

  link_client(pod_context& pod, container_manager& containers, observer supervisor)
      : pod_(&pod), containers_(&containers), observer_(std::move(supervisor)) {}

  /// Looking a name up starts a thread, so the sandbox must have been entered.
  void start();
  /// Why there is no link. An outage as short as a restart of the daemon does not count.
  [[nodiscard]] const std::string& error_message() const { return error_message_; }
  /// Whether the daemon has brought tokens and logins up to date, or cannot be reached to do so.
  [[nodiscard]] bool is_refresh_over() const { return is_refresh_over_; }
  /// Whether each volume with one of the plan's `pending_tokens` has come.
  [[nodiscard]] bool has_tokens() const;
  /// Gives the last records and the sessions' last output a moment to arrive.
  task<> finish();
  task<> stop_tasks();

 private:
  task<> maintain(plan::link_target target);
  void end_refresh();
  void set_link_down(bool is_down);
  void set_error(std::string error_message);
  task<> serve(link::stream_ptr peer);
  task<link::outcome> handle(link::request request, link::stream_ptr peer);
  void handle_gang_answer(const link::request& request) const;
  task<link::outcome> handle_session(link::request request, link::stream_ptr peer);
  task<link::outcome> handle_logins(link::stream_ptr peer);
  task<link::outcome> handle_update(link::stream_ptr peer) const;
  task<link::outcome> handle_volume(std::string name, link::stream_ptr peer);

  pod_context* pod_;
  container_manager* containers_;
  observer observer_;
  std::shared_ptr<link::multiplexer> link_;  // null while there is none
  std::string error_message_;
  bool is_refresh_over_ = false;
  std::set<std::string> received_volumes_;
  usage_reporter usage_{*pod_->self, *containers_, tasks_};
  io::task_group tasks_;
};

}  // namespace interlink::runner
