#pragma once

#include "daemon/links/link_server.hpp"

namespace interlink::reach {

/// What it takes to reach a pod. All of it lives as long as the loop runs.
struct gateway {
  const config::settings* site = nullptr;
  pods::service* pods = nullptr;
  hub* links = nullptr;
};

/// Whose share a pod's sessions and streams use.
os::quota_owner owner_of(pods::service& pods, const std::string& uid);

/// One known caller's dealings with one pod. Every exec, attach and forwarded connection passes here, where the site's
/// policy is applied and the log is written.
class visit {
 public:
  visit(gateway way, std::string uid, std::string caller)
      : way_(way), uid_(std::move(uid)), caller_(std::move(caller)) {}

  /// Whether a request of that kind can be made now.
  [[nodiscard]] task<result<std::shared_ptr<link::multiplexer>>> admit(link::purpose what) const;
  /// Whether `open` would succeed now. Starts nothing.
  task<result<>> verify(link::request asked);
  /// Fails with `fault::refused` if the pod or its namespace has its share of sessions already.
  task<result<link::stream_ptr>> open(link::request asked);

 private:
  /// What a session needs before it can begin.
  struct reservation {
    std::shared_ptr<link::multiplexer> streams;
    os::quota::permit share;
  };

  task<result<reservation>> reserve(link::request asked);
  [[nodiscard]] result<> check(const link::request& asked) const;
  void write_to_log(const link::request& asked);

  gateway way_;
  std::string uid_;
  std::string caller_;
  std::set<std::uint16_t> logged_ports_;
  bool has_logged_limit_ = false;
};

}  // namespace interlink::reach
