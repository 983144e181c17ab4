#include "runner/cluster/flow_table.hpp"

#include <netinet/tcp.h>

#include <algorithm>

namespace interlink::cluster {
namespace {

using packet_link::route_kind;

// Those of Linux's connection tracking.
constexpr duration established_timeout = 5 * 24h;
constexpr duration short_timeout = 120s;

/// A UDP flow to a Service that has been silent for this long is checked again, since its endpoint may have gone.
constexpr duration recheck_period = 3s;
/// Looking through a full table costs too much to do it for each packet.
constexpr duration eviction_period = 1s;
constexpr std::uint16_t first_spare_port = 61000;

}  // namespace

bool flow_table::flow_state::is_closed() const {
  // On the other paths, the peer's packets do not pass this table.
  const bool has_both_fins = has_pods_fin && (has_peers_fin || kind != route_kind::cluster);
  return is_reset || has_both_fins;
}

duration flow_table::flow_state::timeout() const {
  const bool is_open_connection = translated.transport == net::protocol::tcp && is_established && !is_closed();
  return is_open_connection ? established_timeout : short_timeout;
}

bool flow_table::needs_route(const net::flow& ends, const flow_state& state, instant now) {
  if (state.is_incoming) return false;
  if (!state.is_established) return true;
  const bool is_to_a_service = state.translated.destination != ends.destination;
  return ends.transport == net::protocol::udp && is_to_a_service && now > state.last_confirmed + recheck_period;
}

outbound flow_table::open_flow(const net::flow& ends, instant now) const {
  outbound first{.what = outbound::step::ask_switch, .ends = ends, .opening = {.pods_port = ends.source.port()}};
  if (const auto last = last_endpoints_.find({ends.transport, ends.destination}); last != last_endpoints_.end()) {
    first.opening.previous = last->second.target;
    first.opening.age_seconds = static_cast<std::uint32_t>((now - last->second.chosen) / 1s);
  }
  return first;
}

outbound flow_table::from_pod(const net::packet& sent, instant now) {
  auto flow = flows_.find(sent.ends);
  const bool reuses_ports = flow != flows_.end() && sent.is_syn() &&
                            (flow->second.is_established || flow->second.is_incoming || flow->second.is_closed());
  if (reuses_ports) erase(std::exchange(flow, flows_.end()));
  if (flow == flows_.end()) return sent.is_error ? outbound{} : open_flow(sent.ends, now);

  auto& state = flow->second;
  state.last_packet = now;
  state.has_replied = state.is_incoming;
  state.has_pods_fin = state.has_pods_fin || sent.has_flag(TH_FIN);
  state.is_reset = sent.has_flag(TH_RST);
  if (!sent.is_error && needs_route(sent.ends, state, now)) {
    auto again = open_flow(sent.ends, now);
    if (state.kind == route_kind::cluster) again.ends.source = state.translated.source;
    again.opening.previous = state.translated.destination;
    again.opening.is_same_flow = true;
    return again;
  }
  return along_route(state);
}

outbound flow_table::routed(const net::flow& ends) const {
  const auto flow = flows_.find(ends);
  return flow != flows_.end() ? along_route(flow->second) : outbound{};
}

outbound flow_table::along_route(const flow_state& state) {
  if (state.kind == route_kind::machine) return {.what = outbound::step::via_machine, .ends = state.translated};
  if (state.kind == route_kind::own_pod) return {.what = outbound::step::loop_back, .ends = state.translated};
  return {.what = outbound::step::send, .ends = state.translated, .may_go_direct = state.is_established};
}

net::flow flow_table::learn(const packet_link::route& answer, const net::packet& first, instant now) {
  const net::flow ends{first.ends.transport, {first.sender, answer.pods_port}, first.ends.destination};
  if (const auto known = flows_.find(ends); known != flows_.end()) {
    auto& state = known->second;
    const bool is_unchanged = state.kind == answer.kind && state.translated.destination == answer.target;
    if (is_unchanged) state.last_confirmed = now;
    if (is_unchanged || state.is_incoming) return ends;
    erase(known);
  }
  if (answer.kind == route_kind::refused) return ends;
  if (answer.target != ends.destination) remember_endpoint(ends, answer.target, now);

  flow_state state{.kind = answer.kind,
                   .translated = {ends.transport, first.ends.source, answer.target},
                   .is_established = answer.kind != route_kind::cluster};
  if (answer.kind == route_kind::cluster) state.translated = unused_ends(state.translated);
  if (answer.kind == route_kind::own_pod) {
    // The pod would take a packet from its own address for a forgery, so it seems to come from the Service.
    state.translated.source = {ends.destination.address(), answer.pods_port};
    const flow_state back{
        .kind = answer.kind, .translated = ends.reversed(), .is_incoming = true, .is_established = true};
    insert(state.translated.reversed(), back, now);
  }
  insert(ends, state, now);
  return ends;
}

std::optional<net::flow> flow_table::to_pod(const net::packet& received, bool is_admitted, instant now) {
  const auto reply = received.ends.reversed();
  auto flow = find_translated(reply);
  if (received.is_syn()) {
    if (!is_admitted) return std::nullopt;
    if (flow != flows_.end() && flow->second.is_closed()) erase(std::exchange(flow, flows_.end()));
  }
  if (flow == flows_.end()) {
    if (!is_admitted) return std::nullopt;
    const bool is_conversation = !received.is_error && !received.has_flag(TH_RST);
    if (is_conversation && !flows_.contains(reply)) insert(reply, {.translated = reply, .is_incoming = true}, now);
    return received.ends;
  }

  auto& state = flow->second;
  if (!received.is_error) {
    state.last_packet = state.last_confirmed = now;
    // A repeated SYN shows no more than the first did.
    state.is_established = state.is_established || !state.is_incoming || (state.has_replied && !received.is_syn());
    state.has_peers_fin = state.has_peers_fin || received.has_flag(TH_FIN);
    state.is_reset = received.has_flag(TH_RST);
  }
  return flow->first.reversed();
}

flow_table::flow_map::iterator flow_table::find_translated(const net::flow& translated) {
  const auto translation = translations_.find(translated);
  const auto flow = flows_.find(translation != translations_.end() ? translation->second : translated);
  const bool matches =
      flow != flows_.end() && flow->second.kind == route_kind::cluster && flow->second.translated == translated;
  return matches ? flow : flows_.end();
}

/// The pod's kernel may give one port to two connections, whose Services then choose one endpoint. The first packet
/// has gone with the old port, and is lost.
net::flow flow_table::unused_ends(net::flow wanted) {
  for (std::uint16_t spare = first_spare_port; spare < UINT16_MAX; ++spare) {
    const auto other = find_translated(wanted);
    if (other == flows_.end()) break;
    if (other->second.is_closed()) {
      erase(other);
      break;
    }
    wanted.source.port(spare);
  }
  return wanted;
}

void flow_table::insert(const net::flow& ends, const flow_state& state, instant now) {
  if (const auto old = flows_.find(ends); old != flows_.end()) erase(old);
  make_room(state.is_incoming, now);
  if (count_of(state.is_incoming) >= limits_.flows) return;
  ++count_of(state.is_incoming);
  auto& added = flows_[ends] = state;
  added.last_packet = added.last_confirmed = now;
  if (state.kind == route_kind::cluster && state.translated != ends) translations_[state.translated] = ends;
}

void flow_table::erase(flow_map::iterator flow) {
  const auto translation = translations_.find(flow->second.translated);
  if (translation != translations_.end() && translation->second == flow->first) translations_.erase(translation);
  --count_of(flow->second.is_incoming);
  flows_.erase(flow);
}

/// Drops the quarter that would expire first, but no connection that is in use: a scan or a flood of SYNs ends none.
void flow_table::make_room(bool is_incoming, instant now) {
  if (count_of(is_incoming) < limits_.flows || now < next_eviction_) return;
  next_eviction_ = now + eviction_period;
  std::vector<flow_map::iterator> candidates;
  for (auto flow = flows_.begin(); flow != flows_.end(); ++flow) {
    const bool is_in_use = flow->second.timeout() == established_timeout && now < flow->second.last_packet + 1h;
    if (flow->second.is_incoming == is_incoming && !is_in_use) candidates.push_back(flow);
  }
  std::ranges::sort(candidates, {}, [](auto flow) { return flow->second.last_packet + flow->second.timeout(); });
  candidates.resize(std::min(candidates.size(), (limits_.flows + 3) / 4));
  for (const auto flow : candidates) erase(flow);
}

void flow_table::remember_endpoint(const net::flow& ends, const net::endpoint& target, instant now) {
  last_endpoints_[{ends.transport, ends.destination}] = {target, now};
  if (last_endpoints_.size() <= limits_.services) return;
  last_endpoints_.erase(
      std::ranges::min_element(last_endpoints_, {}, [](const auto& each) { return each.second.chosen; }));
}

void flow_table::expire(instant now) {
  for (auto next = flows_.begin(); next != flows_.end();) {
    const auto flow = next++;
    if (now >= flow->second.last_packet + flow->second.timeout()) erase(flow);
  }
}

}  // namespace interlink::cluster
