#pragma once

#include "agent/dial.hpp"
#include "agent/forwarder.hpp"

namespace interlink::agent {

/// One pool on this node: its open device, and a link to its daemon that is made again whenever it ends.
class attachment {
 public:
  attachment(io::file device, pool routed, identity caller);
  attachment(const attachment&) = delete;
  attachment& operator=(const attachment&) = delete;
  /// Closes the device at once, so that it can be removed.
  ~attachment() { packets_->close_device(); }  // NOLINT(bugprone-exception-escape): only for want of memory

  /// Another target ends the present link.
  void set_target(const link_target& target);
  /// Logs those since the last call, if there are any.
  void log_drops();

 private:
  void start_calling();

  pool pool_;
  identity caller_;
  std::shared_ptr<forwarder> packets_;
  io::cancel_scope reading_;
  std::optional<io::cancel_scope> calling_;
};

}  // namespace interlink::agent
