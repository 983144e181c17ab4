#include "common/net/address.hpp"

#include <algorithm>

namespace interlink::net {
namespace ip = boost::asio::ip;
namespace {

template <class Address>
Address address_of_type(std::string_view bytes) {
  typename Address::bytes_type copy{};
  std::ranges::copy(bytes.substr(0, copy.size()), copy.begin());
  return Address(copy);
}

template <class Address>
std::string bytes_of_type(const Address& host) {
  const auto bytes = host.to_bytes();
  return {bytes.begin(), bytes.end()};
}

}  // namespace

std::optional<address> parse_address(const std::string& text) {
  boost::system::error_code malformed;
  auto host = ip::make_address(text, malformed);
  if (malformed) return std::nullopt;
  return host;
}

address address_from_bytes(std::string_view bytes) {
  if (bytes.size() == 4) return address_of_type<ip::address_v4>(bytes);
  return address_of_type<ip::address_v6>(bytes);
}

std::string bytes_of(const address& host) {
  if (host.is_v4()) return bytes_of_type(host.to_v4());
  return bytes_of_type(host.to_v6());
}

int family_of(const address& host) { return host.is_v4() ? AF_INET : AF_INET6; }

bool is_routable_unicast(const address& host) {
  if (host.is_loopback() || host.is_unspecified() || host.is_multicast()) return false;
  if (host.is_v6()) return !host.to_v6().is_link_local() && !host.to_v6().is_v4_mapped();
  const bool is_this_network = host.to_v4().to_bytes().front() == 0;
  return !is_this_network && host.to_v4() != ip::address_v4::broadcast();
}

}  // namespace interlink::net
