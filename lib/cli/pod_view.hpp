#pragma once

#include <optional>

#include "common/util/json.hpp"
#include "common/util/time.hpp"

/// The daemon's pods, as the commands show them.
namespace interlink::cli {

/// A container in the response to GET /pods.
struct container_view {
  std::string name;
  std::string role;
  std::string state;
  std::string reason;
  std::string message;
  std::optional<int> exit_code;
  int restarts = 0;
  bool started = false;
  bool ready = false;
  std::string probed_by;
  std::string probe_failure;

  /// The number, from 0, of the last run that has a log. A restart is counted before its process starts.
  [[nodiscard]] int logged_run() const {
    const bool begun = state != "waiting" || reason == "CrashLoopBackOff" || reason == "NotYetReady";
    return begun ? restarts : restarts - 1;
  }
};

/// A pod in that response.
struct pod_view {
  std::string name;
  std::string namespace_name;
  std::string job;
  std::string machine;
  std::string state;
  std::string reason;
  std::string message;
  std::vector<container_view> containers;
  std::string uid;
  std::string access_point;
  std::string link;
  strings notices;
  std::int64_t unasked_seconds = 0;

  [[nodiscard]] bool ended() const { return state == "Succeeded" || state == "Failed"; }
};

/// Reads the answer of GET /pods.
result<std::vector<pod_view>> read_pod_views(const json::value& answer);
/// A name can stand for two pods, if the delete of the first was lost and another has taken its place.
result<pod_view> find_pod(const std::vector<pod_view>& pods, const std::string& name);
std::string pods_table(const std::vector<pod_view>& pods);
/// A line for the pod and one for each container, which change when their state does.
strings progress_lines(const pod_view& pod);
/// For a pod that has ended: 0, or the code of the first container that failed.
int exit_code_of(const pod_view& pod);

}  // namespace interlink::cli
