#include "daemon/htcondor/schedd/submit_schedule.hpp"

#include <algorithm>

#include "support/property.hpp"

using namespace interlink;
using schedd::submit_schedule;

namespace {

constexpr instant schedule_start = instant() + 1h;
constexpr auto enough_pods = submit_schedule::target_batch_size;

submit_schedule::backlog backlog_of(std::size_t pods, bool is_growing = false, bool spooled = false) {
  return {.pods = pods, .is_growing = is_growing, .spooled = spooled, .max_batch_size = 1000};
}

/// Its last call has ended at `schedule_start`.
submit_schedule schedule_after(std::size_t pods, bool succeeded, duration took, duration pause = {}) {
  submit_schedule schedule;
  const submit_schedule::call last{schedule_start - took, pods};
  schedule.begin(last);
  schedule.end(last, succeeded, pause, schedule_start);
  return schedule;
}

}  // namespace

TEST_CASE("a lone pod is submitted at once, unless others are being stored or a batch has just been answered") {
  const auto now = schedule_start + 1ms;
  auto calm = schedule_after(1, true, 10ms);
  calm.pod_came(true, now);
  CHECK(calm.next_call(backlog_of(1), now) == now);
  CHECK(calm.next_call(backlog_of(1, true), now) == now + submit_schedule::max_gathering);

  auto busy = schedule_after(2, true, 10ms);
  busy.pod_came(true, now);
  CHECK(busy.next_call(backlog_of(1), now) == now + submit_schedule::quiet_period);
  CHECK(busy.next_call(backlog_of(enough_pods, true), now) == now + submit_schedule::flush_spread);
}

TEST_CASE("a second submit begins only for a whole batch of streamed jobs, at a schedd that is quick") {
  const auto overlaps = [](submit_schedule schedule, bool first_is_spooled, submit_schedule::backlog waiting,
                           duration after = 5ms) {
    schedule.begin({schedule_start, enough_pods, first_is_spooled});
    return schedule.next_call(waiting, schedule_start + after) <= schedule_start + after;
  };
  const auto quick = schedule_after(1, true, 10ms);
  const auto whole = backlog_of(enough_pods);
  CHECK(overlaps(quick, false, whole));
  CHECK_FALSE(overlaps(quick, false, backlog_of(enough_pods - 1)));
  CHECK_FALSE(overlaps(quick, true, whole));
  CHECK_FALSE(overlaps(quick, false, backlog_of(enough_pods, false, true)));
  CHECK_FALSE(overlaps(quick, false, whole, submit_schedule::quick_call));
  CHECK_FALSE(overlaps(schedule_after(1, false, 10ms), false, whole));
  CHECK_FALSE(overlaps(schedule_after(1, true, submit_schedule::quick_call), false, whole));
  CHECK_FALSE(overlaps({}, false, whole));
}

TEST_CASE("at most two submits run, none begins in a pause, and no pod waits long for an idle schedd") {
  for_all([] {
    submit_schedule schedule;
    auto now = schedule_start;
    auto waiting = backlog_of(0);
    instant paused_until;
    instant idle_since = now;  // with a pod waiting, and no call under way
    for (const auto choice : *rc::gen::arbitrary<std::vector<std::uint16_t>>()) {
      now += std::chrono::milliseconds(choice % 20);
      const auto amount = static_cast<std::size_t>(choice / 20 % 100);
      if (choice % 3 != 0) {
        if (waiting.pods == 0) idle_since = now;
        schedule.pod_came(waiting.pods == 0, now);
        waiting = backlog_of(waiting.pods + 1 + amount, amount % 2 == 0, amount % 7 == 0);
      } else if (!schedule.under_way().empty()) {
        const auto ended = schedule.under_way().at(amount % schedule.under_way().size());
        const duration pause = amount % 5 == 0 ? 100ms : 0ms;
        schedule.end(ended, pause == 0ms, pause, now);
        paused_until = std::max(paused_until, now + pause);
        idle_since = now;
      }

      const auto due = schedule.next_call(waiting, now);
      RC_ASSERT(due >= paused_until);
      if (waiting.pods > 0 && schedule.under_way().empty())
        RC_ASSERT(due <= std::max(paused_until, idle_since + submit_schedule::max_gathering));
      if (due > now) continue;
      RC_ASSERT(waiting.pods > 0U);
      schedule.begin({now, std::exchange(waiting.pods, 0), waiting.spooled});
      RC_ASSERT(schedule.under_way().size() <= 2U);
    }
  });
}
