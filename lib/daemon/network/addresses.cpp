#include "daemon/network/addresses.hpp"

namespace interlink::network {

bool address_allocator::lasts(std::uint32_t address, const claim& made) const {
  return !made.reservation.expired() || holders_.is_recorded(made.uid, address);
}

std::uint32_t address_allocator::after(std::uint32_t address) const {
  const bool has_a_successor = address >= range_.first && address < range_.last() - 1;
  return has_a_successor ? address + 1 : range_.first + 1;
}

address_reservation address_allocator::allocate(const std::string& uid) {
  auto address = last_;
  for (std::uint32_t tried = 0; tried < capacity(); ++tried) {
    address = after(address);
    const auto claimed = claims_.find(address);
    const bool is_held = claimed != claims_.end() && lasts(address, claimed->second);
    if (is_held || holders_.is_shown(address)) continue;
    auto reservation = std::make_shared<const std::uint32_t>(address);
    claims_[address] = {uid, reservation};
    last_ = address;
    return reservation;
  }
  return nullptr;
}

void address_allocator::forget_released() {
  std::erase_if(claims_, [this](const auto& entry) { return !lasts(entry.first, entry.second); });
}

}  // namespace interlink::network
