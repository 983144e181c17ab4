#pragma once

#include <map>
#include <optional>

#include "common/util/text.hpp"
#include "common/util/time.hpp"

namespace interlink::pods {

/// Tells from interLink's calls that it has forgotten a pod, which is all that shows of a lost delete. No IO.
///
/// A virtual kubelet asks about each of its unfinished pods every few seconds, and pings every 30 s. A question names
/// the pod's virtual node. A ping names none, so it counts only while the daemon has never served a second node.
class interlink_calls {
 public:
  static constexpr std::size_t max_nodes = 64;

  /// Whether the name is new, and is to be kept for the next start.
  bool add_node(std::string_view node);
  void record_ping(instant now) { from_any_node_.extend(now); }
  /// `node` is empty if it is not known.
  void record_poll(std::string_view node, instant now);

  /// For how long the pod's virtual kubelet has been calling, with no outage, since it last asked about the pod.
  [[nodiscard]] duration time_ignored(std::string_view node, instant last_polled) const;

 private:
  /// Calls with no long pause between them.
  struct series {
    std::optional<instant> first;
    instant last;

    void extend(instant now);
    [[nodiscard]] duration length_since(instant moment) const;
  };

  series from_any_node_;
  std::map<std::string, series, std::less<>> by_node_;
};

}  // namespace interlink::pods
