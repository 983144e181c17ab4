#pragma once

#include "daemon/network/packet_switch.hpp"

/// The offers of a direct link that one runner makes to another. No IO.
namespace interlink::network {

/// Each offer costs its receiver a handshake. This allows a burst, as when a shuffle begins, and then a steady pace.
class introduction_allowance {
 public:
  static constexpr int burst = 256;
  static constexpr duration spacing = 20ms;

  bool take(instant now);

 private:
  instant paid_until_;
};

struct relayed_introduction {
  std::uint32_t receiver = 0;
  std::string payload;  // which names the sender
};

/// Nothing unless it is a valid offer to another pod that has attached.
std::optional<relayed_introduction> relay_introduction(const packet_switch& pods, std::uint32_t sender,
                                                       std::string_view payload);

}  // namespace interlink::network
