#pragma once

#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>

#include <array>

#include "common/net/ranges.hpp"
#include "common/netlink/socket.hpp"

namespace interlink::netlink {

using mac_address = std::array<std::uint8_t, 6>;

struct veth_end {
  std::string name;
  mac_address mac{};
  std::uint32_t mtu = 1500;
  /// The kernel splits what has more segments before it leaves by this end.
  std::uint32_t gso_max_segs = 65535;
};

/// An IPv4 route. Its table, range and metric identify it.
struct route {
  net::ipv4_range range;
  std::string interface;                // empty for a type that has none, such as RTN_BLACKHOLE
  std::optional<net::address> source;   // for what this namespace sends itself
  std::optional<net::address> gateway;  // taken to be on the link
  std::uint32_t metric = 0;             // the lowest wins
  std::uint8_t type = RTN_UNICAST;
  std::uint8_t table = RT_TABLE_MAIN;
  std::uint8_t protocol = RTPROT_BOOT;  // whose route it is
  bool operator==(const route&) const = default;
};

/// Changes the network namespace that it was made in, as `ip` would. After a failure it does nothing more.
class configurator {
 public:
  /// `kernel` is of NETLINK_ROUTE.
  explicit configurator(socket kernel) : socket_(std::move(kernel)) {}
  [[nodiscard]] const result<>& outcome() const { return outcome_; }

  void bring_up(const char* interface, unsigned more_flags = 0);
  /// Sets a 32-bit attribute, such as IFLA_MTU.
  void set_number(const char* interface, std::uint16_t type, std::uint32_t value);
  /// `peer` goes into the namespace `peers_network`.
  void add_veth(const veth_end& own, const veth_end& peer, const io::file& peers_network);

  void add_address(const char* interface, const net::address& host);

  /// Replaces a route of the same identity.
  void add_route(const route& wanted);
  /// Succeeds if there is none.
  void delete_route(const route& unwanted);
  /// `header` has its family, table and type.
  void add_default_route(rtmsg header, const char* interface, const std::string& attributes = {});

  /// `rule` has its family and table.
  void add_rule(fib_rule_hdr rule, std::uint32_t priority, const std::string& selectors = {});
  void delete_rule(std::uint8_t of_family, std::uint32_t priority);

  static std::uint8_t family(const net::address& host) { return static_cast<std::uint8_t>(net::family_of(host)); }
  static std::uint8_t bits(const net::address& host) { return host.is_v4() ? 32 : 128; }

 private:
  void add(std::string_view what, std::uint16_t type, const std::string& body);
  void send(std::string_view action, std::string_view what, std::uint16_t type, std::uint16_t flags,
            const std::string& body, int harmless_error = 0);

  socket socket_;
  result<> outcome_;
};

/// Runs `steps` in the network namespace of this thread, and returns their first failure.
result<> configure(const std::function<void(configurator&)>& steps);

}  // namespace interlink::netlink
