#pragma once

#include <unordered_map>

#include "common/link/messages.hpp"
#include "common/util/callback_list.hpp"
#include "common/util/metrics.hpp"
#include "daemon/jobs/pods/service.hpp"
#include "daemon/links/credentials.hpp"
#include "daemon/server/server.hpp"

namespace interlink::links {

inline constexpr metrics::family open_sessions{"interlink_sessions",
                                               "Open exec and attach sessions and forwarded connections."};

/// Who has called, by the pod's secret.
struct runner_identity {
  std::string uid;
  std::uint32_t attempt = 0;
};

/// A refusal that the caller can tell from a proxy's.
http::reply reject_caller(unsigned status, std::string_view reason);
/// The head of a reply that switches to WebSocket. `protocol` is empty for a caller that has offered none.
http::reply switch_to_websocket(const http::request& request, std::string_view protocol);
/// The reply that switches to the subprotocol and gives the WebSocket to `serve`, or refuses a call that offers none.
http::reply accept_websocket(const http::request& request, std::string_view protocol,
                             std::function<task<>(std::shared_ptr<io::connection>)> serve);

/// Accepts the runners' connections, and holds one link for each pod. Without a Link section it does not listen, and
/// `await_link` fails with that reason.
class link_server {
 public:
  link_server(const config::settings& config, pods::service& pods);

  /// `own_address` is where runners reach this machine, unless the settings say.
  result<> start(const std::string& own_address);
  void close() { listener_.close(); }

  /// Where runners call, and what they trust there.
  [[nodiscard]] const plan::link_target& target() const { return target_; }

  /// For as long as the subscription lasts, calls that offer this subprotocol go to `handle`. There is room for one.
  [[nodiscard]] subscription serve_protocol(std::string_view protocol, http::handler handle);
  /// The caller, whose pod has a record and has not settled, or the reply that refuses it.
  std::expected<runner_identity, http::reply> authenticate_runner(http::request& request) const;
  /// Whether the pod has ended, or its job has started again since that attempt.
  [[nodiscard]] bool is_outdated(const std::string& uid, std::uint32_t attempt) const;
  /// Ends every handshake and link for good, so that a handler's owner can be destroyed.
  task<> end_all_calls() { return listener_.tasks().cancel_and_join(); }

  [[nodiscard]] bool is_up(const std::string& uid) const { return links_.contains(uid); }
  /// "up", or why it is not. Empty for a pod that is on no execute machine.
  [[nodiscard]] std::string state_of(const std::string& uid) const;
  [[nodiscard]] strings linked_pods() const;
  /// Notified with the pod's UID each time that its link comes up.
  callback_list<const std::string&> on_link;

  /// The room for one exec, attach or forwarded connection. Fails with `fault::over_quota`.
  result<io::quota::permit> reserve_session(const io::quota_owner& owner) { return sessions_.take(owner); }
  /// Waits for a link that is likely to come, as after a restart.
  task<result<std::shared_ptr<link::multiplexer>>> await_link(std::string uid);
  /// One request with its input, on a link that is up. Nothing if no outcome has come by the deadline.
  task<std::optional<link::outcome>> send_request(std::string uid, link::request request, std::string input,
                                                  instant deadline);

 private:
  struct pod_link {
    std::shared_ptr<link::multiplexer> streams;
    std::uint32_t attempt = 0;  // which run of the job it belongs to; a later one replaces it
  };

  [[nodiscard]] const jobs::record* find_unsettled_pod(const std::string& uid) const;
  task<http::reply> handle_handshake(http::request* request);
  task<> serve_link(std::string uid, std::uint32_t attempt, std::shared_ptr<io::connection> peer);
  void forget_link(const std::string& uid, const std::shared_ptr<link::multiplexer>& streams);
  task<> end_outdated_links();
  task<> pass_grace_period(std::string uid, int seconds);

  const config::settings* config_;
  pods::service* pods_;
  credentials credentials_;
  plan::link_target target_;
  std::string other_protocol_;
  std::weak_ptr<http::handler> other_handler_;
  io::pod_quota sessions_;
  std::unordered_map<std::string, pod_link> links_;  // by pod UID
  io::event link_opened_;
  http::server listener_;
  io::task_group tasks_;
  // These end first, so that nothing is spawned in a group that has gone.
  subscription new_plans_;
  subscription grace_periods_;
};

}  // namespace interlink::links
