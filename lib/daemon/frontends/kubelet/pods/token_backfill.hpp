#pragma once

#include "common/io/work_queue.hpp"
#include "daemon/frontends/kubelet/status/event_generator.hpp"
#include "daemon/jobs/pods/service.hpp"
#include "daemon/k8s_client/client.hpp"

namespace interlink::kubelet {

/// Puts the tokens into plans that were submitted without them. A job that starts before then gets its tokens over its
/// link, or else goes back to the queue.
class token_backfill {
 public:
  using event_sink = std::function<void(const std::string& uid, const event& happened)>;

  token_backfill(const config::settings& config, k8s_client::endpoint& server, pods::service& pods, event_sink emit);

  /// Whether the job of a new pod of that namespace may go ahead of its tokens.
  [[nodiscard]] bool may_defer(std::string_view namespace_name) const;
  /// For each sync of a pod. Its tokens are requested once it has its first status, so they yield to a burst as that
  /// does.
  void follow(const bound_pod& pod);
  void forget(const std::string& uid) { next_tries_.erase(uid); }

 private:
  task<> fill(std::string uid);
  task<result<>> complete_plan(std::string uid);

  const config::settings* config_;
  pods::service* pods_;
  event_sink emit_;
  k8s_client::client api_;
  std::unordered_map<std::string, instant> next_tries_;  // of those that have failed
  instant distrusted_until_;                             // after a link or a token has failed
  io::work_queue fills_;
};

}  // namespace interlink::kubelet
