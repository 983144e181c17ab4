#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <optional>
#include <string>
#include <string_view>

/// IP addresses and packets. No IO.
namespace interlink::net {

using address = boost::asio::ip::address;
/// An address with a port of any protocol. Its `data` and `size` are a sockaddr.
using endpoint = boost::asio::ip::tcp::endpoint;

std::optional<address> parse_address(const std::string& text);
/// From 4 or 16 bytes in network order.
address address_from_bytes(std::string_view bytes);
std::string bytes_of(const address& host);
/// AF_INET or AF_INET6.
int family_of(const address& host);

/// Whether it can name one host beyond this link: not loopback, a wildcard, multicast, broadcast or IPv6 link-local,
/// and not an IPv4 address in IPv6 form, which could hide any of those.
bool is_routable_unicast(const address& host);

}  // namespace interlink::net
