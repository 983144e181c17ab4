#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/util/time.hpp"

namespace interlink::net {

/// Whether it is a part of an IPv4 datagram.
bool is_fragment(std::string_view packet);

/// Joins IPv4 fragments, since only the first has the ports that a policy or a Service goes by. No IO.
class reassembler {
 public:
  /// A further one replaces the oldest. Each has 64 KiB at most.
  static constexpr std::size_t max_datagrams = 64;

  /// The whole packet, once this fragment completes it. Its header's checksum is not filled in.
  std::optional<std::string> add(std::string_view fragment, instant now);

 private:
  struct datagram {
    instant began;
    std::string header;                        // of the first fragment
    std::map<std::size_t, std::string> parts;  // by offset
    std::size_t received = 0;
    std::optional<std::size_t> size;  // known from the last fragment
  };

  /// Nothing while parts are missing, or if they overlap.
  static std::optional<std::string> join_parts(const datagram& whole);

  std::map<std::string, datagram> pending_;  // by addresses, protocol and identification
};

}  // namespace interlink::net
