#include "daemon/frontends/kubelet/status/event_recorder.hpp"

#include "common/io/retry.hpp"
#include "common/io/system.hpp"
#include "common/util/log.hpp"
#include "common/util/metrics.hpp"

namespace interlink::kubelet {
namespace {

constexpr std::size_t max_waiting_events = 1000;
constexpr std::size_t max_remembered_events = 4096;
constexpr int max_event_tries = 12;
/// The shortest time from one event to the next, so that they leave the API server to the statuses.
constexpr duration event_spacing = 20ms;
constexpr metrics::family dropped_events{"interlink_kubernetes_events_dropped_total",
                                         "Events that found no room in the queue, or could not be written."};

}  // namespace

event_recorder::event_recorder(k8s_client::endpoint& server, std::string node)
    : api_(server, 1), node_(std::move(node)) {
  metrics::counter(dropped_events) = 0;
}

void event_recorder::record(const bound_pod& pod, const event& happened) {
  const auto now = format_time(wall_now());
  const json::object about{{"apiVersion", "v1"}, {"kind", "Pod"},  {"namespace", pod.namespace_name.str()},
                           {"name", pod.name},   {"uid", pod.uid}, {"fieldPath", happened.field_path}};
  // The names sort by time, which keeps the events of one second in their order.
  const auto name = cat(pod.name.substr(0, pod.name.find_last_not_of(".-", 200) + 1), ".", to_hex(wall_now()));
  json::object object{{"metadata", json::object{{"name", name}}},
                      {"involvedObject", about},
                      {"type", happened.is_warning ? "Warning" : "Normal"},
                      {"reason", one_line(happened.reason, 100)},
                      {"message", one_line(happened.message, 1000)},
                      {"source", json::object{{"component", "interlink-htcondor"}, {"host", node_}}},
                      {"firstTimestamp", now},
                      {"lastTimestamp", now},
                      {"count", 1}};
  const auto key = stable_hash(cat(pod.uid, happened.field_path, happened.reason, happened.message));
  waiting_[pod.namespace_name.str()].push_back({key, pod.namespace_name, std::move(object)});
  if (++waiting_count_ > max_waiting_events) drop_one();
  if (std::exchange(is_writing_, true)) return;
  // The event at fault goes, and the next one to be recorded starts the writing again.
  tasks_.spawn("writing events", write_waiting(), [this] { is_writing_ = false; });
}

void event_recorder::drop_one() {
  const auto fullest = std::ranges::max_element(waiting_, {}, [](const auto& each) { return each.second.size(); });
  fullest->second.pop_back();
  if (fullest->second.empty()) waiting_.erase(fullest);
  --waiting_count_;
  ++metrics::counter(dropped_events);
}

event_recorder::waiting_event event_recorder::take_next() {
  auto next = waiting_.upper_bound(last_served_);
  if (next == waiting_.end()) next = waiting_.begin();
  last_served_ = next->first;
  auto taken = std::move(next->second.front());
  next->second.pop_front();
  if (next->second.empty()) waiting_.erase(next);
  --waiting_count_;
  return taken;
}

task<> event_recorder::write_waiting() {
  while (!waiting_.empty()) {
    const auto next_turn = steady_now() + event_spacing;
    const auto next = take_next();
    auto written = co_await write(next);
    io::backoff waits(10s);
    for (int tries = 1; !written && written.error().kind == fault::unavailable && tries < max_event_tries; ++tries) {
      co_await io::sleep_for(waits.next());
      written = co_await write(next);
    }
    if (!written) {
      ++metrics::counter(dropped_events);
      log::debug("an event was not written: ", written.error().message);
    }
    co_await io::sleep_for(next_turn - steady_now());
  }
  is_writing_ = false;
}

task<result<json::value>> event_recorder::write(waiting_event next) {
  if (written_.contains(next.key)) {
    const auto earlier = written_[next.key];
    const json::object repeat{{"count", earlier.count + 1}, {"lastTimestamp", next.object["lastTimestamp"]}};
    auto patched = co_await api_.patch(k8s_client::path_of(next.namespace_name, "events", earlier.name), repeat);
    if (patched) ++written_[next.key].count;
    const bool has_expired = !patched && patched.error().kind == fault::not_found;
    if (!has_expired) co_return patched;
  }
  auto created = co_await api_.create(k8s_client::path_of(next.namespace_name, "events"), next.object);
  if (!created) co_return created;
  if (!written_.contains(next.key)) oldest_first_.push_back(next.key);
  written_[next.key] = {std::string(next.object["metadata"].at("name").as_string()), 1};
  if (oldest_first_.size() > max_remembered_events) {
    written_.erase(oldest_first_.front());
    oldest_first_.pop_front();
  }
  co_return created;
}

}  // namespace interlink::kubelet
