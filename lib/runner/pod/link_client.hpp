#pragma once

#include "runner/pod/container_run.hpp"

namespace interlink::runner {

/// Keeps the pod's link up, and carries out what the daemon asks on it. Without one in the plan it does nothing.
/// It lives as long as the loop runs.
class link_client {
 public:
  struct running_container {
    std::shared_ptr<container_run> run;
    timestamp started = 0;
  };

  /// What it needs of the supervisor.
  struct host {
    std::function<std::vector<running_container>()> running;
    std::function<void(int seconds)> shorten_grace;
    std::function<void()> on_change;  // of `error_message`
    std::function<void()> on_logins;
  };

  link_client(pod_facilities& pod, host supervisor) : pod_(&pod), host_(std::move(supervisor)) {}

  /// Looking a name up starts a thread, so the sandbox must have been entered.
  void start();
  /// Why there is no link. An outage as short as a restart of the daemon does not count.
  [[nodiscard]] const std::string& error_message() const { return error_message_; }
  /// Whether the daemon has brought tokens and logins up to date, or cannot be reached to do so. A change calls
  /// `on_change`.
  [[nodiscard]] bool is_refresh_over() const { return is_refresh_over_; }
  /// Gives the last records and the sessions' last output a moment to arrive.
  task<> finish();

 private:
  task<> keep_up(plan::link_target target);
  void end_refresh();
  void set_error(std::string error_message);
  task<> serve(link::stream_ptr peer);
  task<link::outcome> carry_out(link::request asked, link::stream_ptr peer);
  task<link::outcome> enter_container(link::request asked, link::stream_ptr peer) const;
  task<link::outcome> measure() const;
  task<link::outcome> take_logins(link::stream_ptr peer);
  task<link::outcome> take_volume(std::string name, link::stream_ptr peer) const;

  pod_facilities* pod_;
  host host_;
  std::shared_ptr<link::multiplexer> link_;
  std::string error_message_;
  bool is_refresh_over_ = false;
};

}  // namespace interlink::runner
