#include "common/io/task_group.hpp"

#include <catch2/catch_test_macros.hpp>
#include <csignal>

#include "common/io/cancel_scope.hpp"
#include "common/io/signals.hpp"
#include "common/io/stream.hpp"
#include "common/io/work_queue.hpp"
#include "common/util/callback_list.hpp"
#include "support/loopback.hpp"
#include "support/metric_value.hpp"

using namespace interlink;

namespace {

struct progress_of_waits {
  int unwound = 0;
  int went_on = 0;
};

task<> await_and_count(task<> wait, progress_of_waits* progress) {
  const io::on_exit count([progress] { ++progress->unwound; });
  co_await std::move(wait);
  ++progress->went_on;
}

template <class T>
task<> discard_value(task<T> wait) {
  (void)co_await std::move(wait);
}

task<> notify_and_cancel(io::event* changed, io::task_group* tasks) {
  changed->notify_all();
  co_await tasks->cancel_and_join();
}

task<> release_and_cancel(io::semaphore::permit held, io::task_group* tasks) {
  held.reset();
  co_await tasks->cancel_and_join();
}

task<> spawn_in_scope_and_leave(progress_of_waits* progress) {
  io::cancel_scope scope;
  scope.spawn("sleep", await_and_count(io::sleep_for(1h), progress));
  co_await io::sleep_for(1ms);
}

}  // namespace

TEST_CASE("a task group ends each kind of wait when it is destroyed, and counts no exception") {
  const auto exceptions = metric_value("interlink_exceptions_total");
  progress_of_waits progress;
  io::event never;
  io::semaphore exhausted(0);
  auto pipe = io::make_pipe().value();
  const io::stream silent(std::move(pipe.reader));
  {
    io::task_group tasks;
    tasks.spawn("sleep", await_and_count(io::sleep_for(1h), &progress));
    tasks.spawn("event", await_and_count(discard_value(never.wait_until()), &progress));
    tasks.spawn("semaphore", await_and_count(discard_value(exhausted.acquire()), &progress));
    tasks.spawn("read", await_and_count(discard_value(silent.read()), &progress));
    tasks.supervise("loop", [&] { return await_and_count(io::sleep_for(1h), &progress); });
    io::run(io::sleep_for(10ms));
    CHECK(tasks.size() == 5);
  }
  CHECK((progress.unwound == 5 && progress.went_on == 0));
  CHECK(metric_value("interlink_exceptions_total") == exceptions);
}

TEST_CASE("a task that was woken just before its cancellation does not go on") {
  progress_of_waits progress;
  io::event changed;
  io::task_group tasks;
  tasks.spawn("event", await_and_count(discard_value(changed.wait_until()), &progress));
  io::run(io::sleep_for(10ms));
  io::run(notify_and_cancel(&changed, &tasks));
  CHECK((progress.unwound == 1 && progress.went_on == 0));
  tasks.spawn("late", await_and_count(io::yield(), &progress));
  CHECK(tasks.size() == 0);
}

TEST_CASE("cancelled waiters take no permit with them") {
  progress_of_waits progress;
  io::semaphore one(1);
  auto held = io::run(one.acquire());
  io::task_group tasks;
  for (int waiter = 0; waiter < 3; ++waiter)
    tasks.spawn("waiter", await_and_count(discard_value(one.acquire()), &progress));
  io::run(io::sleep_for(10ms));
  io::run(release_and_cancel(std::move(held), &tasks));
  CHECK(progress.went_on == 0);
  CHECK(io::run(one.acquire()) != nullptr);
}

TEST_CASE("join waits for the tasks that end by themselves") {
  progress_of_waits progress;
  io::task_group tasks;
  tasks.spawn("short", await_and_count(io::sleep_for(5ms), &progress));
  tasks.spawn("offloaded", await_and_count(io::offload([] {}), &progress));
  io::run(tasks.join());
  CHECK(progress.went_on == 2);
}

TEST_CASE("a callback list calls every subscriber for as long as it is subscribed") {
  callback_list<int> changes;
  std::vector<int> heard;
  subscription second;
  const auto first = changes.subscribe([&](int value) {
    heard.push_back(value);
    if (value == 2) second.reset();
  });
  second = changes.subscribe([&](int value) { heard.push_back(-value); });
  changes.notify(1);
  changes.notify(2);
  CHECK(heard == std::vector{1, -1, 2});
}

TEST_CASE("a cancel scope may be destroyed on the loop, and its tasks unwind afterwards") {
  progress_of_waits progress;
  io::run(spawn_in_scope_and_leave(&progress));
  CHECK(run_until([&] { return progress.unwound == 1; }));
  CHECK(progress.went_on == 0);
}

TEST_CASE("a work queue that is destroyed cancels its work, and starts no more") {
  const auto exceptions = metric_value("interlink_exceptions_total");
  progress_of_waits progress;
  int started = 0;
  {
    io::work_queue queue(1, [&](const std::string& /*key*/) {
      ++started;
      return await_and_count(io::sleep_for(1h), &progress);
    });
    queue.add("first");
    queue.add("second");
    REQUIRE(run_until([&] { return started == 1; }));
  }
  CHECK((started == 1 && progress.unwound == 1 && progress.went_on == 0));
  CHECK(metric_value("interlink_exceptions_total") == exceptions);
}

TEST_CASE("a signal reaches each handler whose subscription is kept") {
  int kept_calls = 0;
  int dropped_calls = 0;
  auto dropped = io::subscribe_to_signal(SIGWINCH, [&] { ++dropped_calls; });
  const auto kept = io::subscribe_to_signal(SIGWINCH, [&] { ++kept_calls; });
  REQUIRE(raise(SIGWINCH) == 0);
  REQUIRE(run_until([&] { return kept_calls == 1; }));
  dropped.reset();
  REQUIRE(raise(SIGWINCH) == 0);
  REQUIRE(run_until([&] { return kept_calls == 2; }));
  CHECK(dropped_calls == 1);
}
