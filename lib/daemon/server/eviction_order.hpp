#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace interlink::http {

/// Which connection is closed when a listener is full: the oldest of the source that has the most. A flood thus
/// displaces only itself, and yet many callers behind one NAT or Ingress can use all the room that is free. No IO.
template <class Connection>
class eviction_order {
 public:
  /// Returns what `remove` needs.
  std::uint64_t add(const std::string& source, Connection connection) {
    by_source_[source].emplace(++last_ticket_, connection);
    return last_ticket_;
  }

  void remove(const std::string& source, std::uint64_t ticket) {
    const auto found = by_source_.find(source);
    if (found == by_source_.end()) return;
    found->second.erase(ticket);
    if (found->second.empty()) by_source_.erase(found);
  }

  /// Among sources that have equally many, the oldest connection goes first.
  [[nodiscard]] std::optional<Connection> next() const {
    const auto goes_earlier = [](const auto& one, const auto& other) {
      if (one.second.size() != other.second.size()) return one.second.size() > other.second.size();
      return one.second.begin()->first < other.second.begin()->first;
    };
    const auto found = std::ranges::min_element(by_source_, goes_earlier);
    if (found == by_source_.end()) return std::nullopt;
    return found->second.begin()->second;
  }

 private:
  std::map<std::string, std::map<std::uint64_t, Connection>> by_source_;  // each by its ticket, so the oldest first
  std::uint64_t last_ticket_ = 0;
};

}  // namespace interlink::http
