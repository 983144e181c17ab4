#pragma once

#include "daemon/links/link_server.hpp"

namespace interlink::links {

/// What it takes to reach a pod. All of it must outlive the sessions.
struct session_context {
  const config::settings* config = nullptr;
  pods::service* pods = nullptr;
  link_server* links = nullptr;
};

/// Whose share a pod's sessions and streams use.
io::quota_owner owner_of(pods::service& pods, const std::string& uid);

/// One authenticated caller's access to one pod. Every exec, attach and forwarded connection passes here, where the
/// Policy is applied and the log is written.
class pod_session {
 public:
  pod_session(session_context context, std::string uid, std::string caller)
      : context_(context), uid_(std::move(uid)), caller_(std::move(caller)) {}

  /// Whether a request of that kind can be made now.
  [[nodiscard]] task<result<std::shared_ptr<link::multiplexer>>> authorize(link::request_type type) const;
  /// Whether `open` would succeed now. Starts nothing.
  task<result<>> verify(link::request request);
  /// Fails with `fault::over_quota` if the pod or its namespace has its share of sessions already.
  task<result<link::stream_ptr>> open(link::request request);

 private:
  /// What a session needs before it can begin.
  struct reservation {
    std::shared_ptr<link::multiplexer> streams;
    io::quota::permit permit;
  };

  task<result<reservation>> reserve(link::request request);
  [[nodiscard]] result<> validate(const link::request& request) const;
  void log_access(const link::request& request);

  session_context context_;
  std::string uid_;
  std::string caller_;
  std::set<std::uint16_t> logged_ports_;  // each is logged once, however many connections it carries
  bool has_logged_limit_ = false;
};

}  // namespace interlink::links
