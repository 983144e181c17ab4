#include "daemon/network/introductions.hpp"

#include "common/util/stored.hpp"

namespace interlink::network {

bool introduction_allowance::take(instant now) {
  const auto next = std::max(paid_until_, now) + spacing;
  if (next > now + (burst * spacing)) return false;
  paid_until_ = next;
  return true;
}

std::optional<relayed_introduction> relay_introduction(const packet_switch& pods, std::uint32_t sender,
                                                       std::string_view payload) {
  if (payload.size() > packet_link::max_introduction) return std::nullopt;
  const auto offer = stored::decode<packet_link::introduction>(payload);
  if (!offer) return std::nullopt;
  const auto receiver = parse_host(offer->pod);
  if (receiver == sender || pods.find(receiver) == nullptr) return std::nullopt;
  auto passed_on = *offer;
  passed_on.pod = net::address_from_number(sender).to_string();
  return relayed_introduction{receiver, stored::encode(passed_on)};
}

}  // namespace interlink::network
