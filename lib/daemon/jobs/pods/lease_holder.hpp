#pragma once

#include <cstdint>

/// Which jobs a daemon may change, given who holds its Node's Lease. Two daemons on copies of one data directory see
/// the same jobs, and only the Lease tells which of them is in charge.
namespace interlink::pods {

enum class lease_holder : std::uint8_t {
  unread,       // the first try to take the Lease has not ended
  unknown,      // the last try failed, and this daemon's own term has run out or never began
  this_daemon,  // or the daemon is no node, and there is no Lease
  another,
};

/// An outage of the API server does not end a standby, since the holder is likely to be running still.
constexpr lease_holder next_lease_holder(lease_holder before, lease_holder found) {
  const bool stays_on_standby = before == lease_holder::another && found == lease_holder::unknown;
  return stays_on_standby ? before : found;
}

/// Whether a pod's job may be submitted, removed, edited or fetched. interLink's pods may be another cluster's, so they
/// do not wait for this one's API server.
constexpr bool may_change_job(lease_holder holder, bool is_the_nodes_pod) {
  return holder == lease_holder::this_daemon || (holder == lease_holder::unknown && !is_the_nodes_pod);
}

}  // namespace interlink::pods
