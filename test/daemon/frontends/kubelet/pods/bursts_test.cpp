#include "daemon/frontends/kubelet/pods/pod_cache.hpp"
#include "daemon/frontends/kubelet/pods/start_queue.hpp"
#include "daemon/frontends/kubelet/pods/tolerations.hpp"
#include "daemon/frontends/kubelet/status/event_recorder.hpp"
#include "support/fake_api_server.hpp"
#include "support/property.hpp"
#include "support/run_until.hpp"
#include "support/scratch.hpp"

using namespace interlink;
using kubelet::fair_queue;
using kubelet::start_queue;

namespace {

void queue_a_burst(start_queue& queue, const std::string& namespace_name) {
  for (std::size_t index = 0; index <= start_queue::burst_threshold; ++index)
    queue.add_start({namespace_name, cat(namespace_name, index), {}});
}

}  // namespace

TEST_CASE("each namespace's pods start in order, and wait for at most one pod of each other namespace") {
  for_all([] {
    constexpr unsigned namespaces = 4;
    start_queue queue;
    std::map<std::string, std::deque<std::string>> waiting;
    std::map<std::string, unsigned> passed_over;
    for (int count = 0; const auto choice : *rc::gen::arbitrary<std::vector<std::uint8_t>>()) {
      if (choice % 3 != 0) {
        const fair_queue::entry pod{cat("n", choice % namespaces), cat(++count), {}};
        waiting[pod.namespace_name.str()].push_back(pod.uid);
        queue.add_start(pod);
        queue.add_start(pod);
        continue;
      }
      const auto taken = queue.take_start({});
      RC_ASSERT(taken.has_value() == !waiting.empty());
      if (!taken) continue;
      const auto& served = taken->namespace_name.str();
      RC_ASSERT(taken->uid == waiting.at(served).front());
      waiting.at(served).pop_front();
      if (waiting.at(served).empty()) waiting.erase(served);
      for (const auto& [name, uids] : waiting) {
        if (name != served) ++passed_over[name];
        RC_ASSERT(passed_over[name] < namespaces);
      }
      passed_over[served] = 0;
    }
  });
}

TEST_CASE("a sync waits for the last start of its own namespace's burst, and for a bounded time") {
  start_queue queue;
  queue_a_burst(queue, "busy");
  queue.add_start({"calm", "c", {}});
  CHECK((queue.is_in_a_burst("busy") && !queue.is_in_a_burst("calm")));

  const instant now;
  queue.postpone_sync({"busy", "first", now});
  queue.postpone_sync({"busy", "second", now + 1s});
  queue.postpone_sync({"calm", "other", now});
  const auto next_at = [&](instant time) { return queue.take_postponed_sync(time).value_or(fair_queue::entry{}).uid; };
  CHECK(next_at(now) == "other");
  CHECK(next_at(now + start_queue::max_postponement) == "first");
  while (const auto pod = queue.take_start(now)) {
    CHECK(next_at(now + start_queue::max_postponement).empty());
    queue.end_start(*pod);
  }
  CHECK(next_at(now + 1s) == "second");
  CHECK_FALSE(queue.has_postponed_syncs());
}

TEST_CASE("a burst's pods start in rounds, which hold up no other namespace") {
  start_queue queue;
  const auto began = instant() + 1h;
  const auto take_all = [&queue](instant now) {
    strings uids;
    while (const auto pod = queue.take_start(now)) uids.push_back(pod->uid);
    return uids;
  };
  queue_a_burst(queue, "busy");
  take_all(began);
  queue.add_start({"busy", "opens a round", began});
  CHECK(take_all(began) == strings{"opens a round"});

  strings steady;
  auto now = began + 1ms;
  for (; now < began + start_queue::round_period; now += start_queue::quiet_period / 2) {
    queue.add_start({"busy", steady.emplace_back(cat(steady.size())), now});
    queue.add_start({"calm", "c", now});
    CHECK(take_all(now) == strings{"c"});
  }
  CHECK(take_all(now) == steady);

  queue.add_start({"busy", "last", now + 1ms});
  CHECK(take_all(now + start_queue::quiet_period).empty());
  CHECK(take_all(now + 1ms + start_queue::quiet_period) == strings{"last"});
}

TEST_CASE("manifests are kept within their bound, and only until the first start") {
  kubelet::pod_cache cache;
  const auto update = [&](const std::string& uid, timestamp start_time = 0) {
    const auto half = [] { return std::string(kubelet::pod_cache::max_manifest_bytes / 2, 'x'); };
    cache.update({.uid = uid, .name = uid, .start_time = start_time}, false, {}, half);
  };
  for (const auto* uid : {"marked", "deleted", "excess"}) update(uid);
  CHECK_FALSE(cache.take_manifest("excess"));

  update("marked", 1);
  cache.erase("deleted");
  for (const auto* uid : {"third", "third", "fourth"}) update(uid);
  CHECK((!cache.take_manifest("marked") && !cache.take_manifest("deleted")));
  CHECK((cache.take_manifest("third") && cache.take_manifest("fourth")));
  CHECK_FALSE(cache.take_manifest("third"));
}

TEST_CASE("one namespace's flood of events neither delays nor displaces another's") {
  fake_api_server api;
  kubelet::event_recorder recorder(api, "pool");
  for (int index = 0; index < 1100; ++index)
    recorder.record({.uid = cat(index), .name = "pod", .namespace_name = "busy"}, {false, "Submitted", "a job"});
  recorder.record({.uid = "c", .name = "pod", .namespace_name = "calm"}, {false, "Submitted", "a job"});

  REQUIRE(run_loop_until([&] { return api.requests.size() >= 3; }));
  api.requests.resize(3);
  CHECK(api.count("POST", "/api/v1/namespaces/calm/events") == 1);
}

TEST_CASE("a pod's tolerations are raised after its namespace's burst") {
  fake_api_server api;
  int turns_in_the_burst = 3;
  const auto is_in_a_burst = [&](const std::string& /*namespace_name*/) { return turns_in_the_burst-- > 0; };
  const auto ignore = [](const std::string& /*uid*/, const kubelet::event& /*happened*/) {};
  kubelet::toleration_raiser raiser(api, 7200, [] { return io::yield(); }, ignore, is_in_a_burst, 0s);
  const auto object = parse_json(source_file("test/fuzz/pod.seed")).value();
  raiser.update(kubelet::read_bound_pod(field(object, "")), field(object, ""));
  raiser.start();

  REQUIRE(run_loop_until([&] { return !api.requests.empty(); }));
  CHECK(turns_in_the_burst < 0);
}
