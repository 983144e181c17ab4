#pragma once

#include "reach/hub.hpp"

namespace interlink::reach {

/// What it takes to reach a pod. All of it lives as long as the loop runs.
struct gateway {
  const config::settings* site = nullptr;
  pods::service* pods = nullptr;
  hub* links = nullptr;
};

/// One known caller's dealings with one pod. Every exec, attach and forwarded connection passes here, where the site's
/// policy is applied and the log is written.
class visit {
 public:
  visit(gateway way, std::string uid, std::string caller)
      : way_(way), uid_(std::move(uid)), caller_(std::move(caller)) {}

  /// Whether a request of that kind can be made now.
  [[nodiscard]] task<result<std::shared_ptr<link::multiplexer>>> admit(link::purpose what) const;
  task<result<link::stream_ptr>> open(link::request asked);

 private:
  [[nodiscard]] result<> check(const link::request& asked) const;
  void write_to_log(const link::request& asked);

  gateway way_;
  std::string uid_;
  std::string caller_;
  std::set<std::uint16_t> logged_ports_;
};

}  // namespace interlink::reach
