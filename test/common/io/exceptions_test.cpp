#include <boost/asio/io_context.hpp>
#include <catch2/catch_test_macros.hpp>

#include "common/io/child.hpp"
#include "common/io/work_queue.hpp"
#include "support/loopback.hpp"
#include "support/metric_value.hpp"

using namespace interlink;

namespace {

task<> throw_while_positive(int* failures_left) {
  co_await io::yield();
  if ((*failures_left)-- > 0) throw std::logic_error("a bug");
}

task<> note_or_throw(std::string key, strings* done) {
  if (key == "bad") throw std::logic_error("a bug");
  done->push_back(key);
  co_return;
}

}  // namespace

TEST_CASE("an exception ends an isolated task alone, which is counted and cleaned up") {
  const auto before = metric_value("interlink_exceptions_total");
  int failures = 1;
  bool is_cleaned_up = false;
  io::task_group tasks;
  tasks.spawn("a test", throw_while_positive(&failures), [&] { is_cleaned_up = true; });
  CHECK(run_until([&] { return is_cleaned_up; }));
  CHECK(metric_value("interlink_exceptions_total") == before + 1);
}

TEST_CASE("an exception costs a work queue neither its worker nor the key") {
  strings done;
  strings failed;
  io::work_queue queue(
      1, [&](std::string key) { return note_or_throw(std::move(key), &done); },
      [&](const std::string& key) { failed.push_back(key); });
  for (int round = 0; round < 2; ++round) {
    queue.add("bad");
    queue.add("good");
    REQUIRE(run_until([&] { return queue.size() == 0; }));
  }
  io::run(io::sleep_for(5ms));
  CHECK(done == strings{"good", "good"});
  CHECK(failed == strings{"bad", "bad"});
}

TEST_CASE("a supervised task is started again, and ends the process if it keeps failing") {
  const io::restart_policy policy{.max_pause = 1ms, .max_failures = 3};
  int failures = 2;
  io::task_group tasks;
  tasks.supervise("a test", [&] { return throw_while_positive(&failures); }, policy);
  CHECK(run_until([&] { return failures < 0; }));

  failures = 3;
  tasks.supervise("a test", [&] { return throw_while_positive(&failures); }, policy);
  // No `io::run`, whose own task would be left behind on the loop.
  io::loop().restart();
  CHECK_THROWS_AS(io::loop().run_for(60s), std::runtime_error);
}

TEST_CASE("an exception in the reader of a command's output goes to the command's caller") {
  io::run_options options;
  options.on_output = [](std::string_view /*bytes*/) { throw std::logic_error("a bug"); };
  CHECK_THROWS_AS(io::run(io::run_command({.arguments = {"echo", "x"}}, options)), std::logic_error);
}

TEST_CASE("an exception in a scope's clean-up is counted, and does not end the process") {
  const auto before = metric_value("interlink_exceptions_total");
  {
    const io::on_exit clean_up([] { throw std::logic_error("a bug"); });
  }
  CHECK(metric_value("interlink_exceptions_total") == before + 1);
}
