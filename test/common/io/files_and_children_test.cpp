#include <sys/stat.h>

#include <algorithm>

#include <catch2/catch_test_macros.hpp>

#include "common/io/child.hpp"
#include "common/io/files.hpp"
#include "common/io/stream.hpp"
#include "common/io/task_group.hpp"
#include "support/loopback.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

io::finished_command run_script(const std::string& script, io::run_options options = {}) {
  return io::run(
      io::run_command({.arguments = {"sh", "-c", script}, .environment = {"GIVEN=a=b"}}, std::move(options)));
}

}  // namespace

TEST_CASE("a command's input, variables, output and end are told apart") {
  const std::string large(300'000, 'x');
  const auto done = run_script("cat; echo $GIVEN >&2; exit 9", {.input = large});
  CHECK((done.output == large && done.errors == "a=b\n" && done.code == 9));
  CHECK(run_script("kill -9 $$").code == 137);
  CHECK(io::run(io::run_command({.arguments = {"/no/such"}}, {})).error_message().contains("/no/such"));
}

TEST_CASE("output past the limit is drained and reported") {
  const auto done = run_script("head -c 9000000 /dev/zero", {.output_limit = 100'000});
  CHECK((done.truncated && done.code == 0 && done.output.size() <= 100'000));
}

TEST_CASE("the deadline ends the whole process group") {
  const auto done = run_script("sleep 600 & echo $!; wait", {.limit = 1s});
  REQUIRE(done.timed_out);
  const auto status = io::read_file(cat("/proc/", trim(done.output), "/stat")).value_or(") Z");
  CHECK((status.contains(") Z") || status.contains(") X") ||
         io::read_file(cat("/proc/", trim(done.output), "/cmdline")).value_or("").empty()));
}

TEST_CASE("a child inherits neither descriptors nor ignored signals") {
  const io::file stray(dup(1));
  const auto before = std::signal(SIGPIPE, SIG_IGN);
  CHECK(run_script(cat("test -e /proc/$$/fd/", stray.get())).code == 1);
  CHECK(run_script("kill -PIPE $$").code == 141);
  (void)std::signal(SIGPIPE, before);
}

TEST_CASE("a stream's deadline ends a read") {
  auto ends = io::make_pipe().value();
  const io::stream reader(std::move(ends.reader));
  REQUIRE(ends.writer.write("one\ntw"));
  CHECK(io::run(reader.read_line(99)) == "one");
  reader.close_at(steady_now() + 1ms);
  CHECK_FALSE(io::run(reader.read_line(99)));
}

TEST_CASE("a tree is removed whatever its modes, and what it links to stays") {
  const scratch directory;
  REQUIRE((io::make_directories(directory / "tree/shut/inner") && io::make_directories(directory / "kept/file")));
  REQUIRE(symlink((directory / "kept").c_str(), (directory / "tree/link").c_str()) == 0);
  chmod((directory / "tree/shut").c_str(), 0);
  CHECK(io::remove_tree(directory / "tree"));
  CHECK((io::list_directory(directory.path()) == strings{"kept"} && io::exists(directory / "kept/file")));
}

TEST_CASE("the start of a child does not strand the look-up of a name") {
  int answered = 0;
  const auto look_up = [](int* count) -> task<> {
    const auto outcome = co_await io::stream::connect("localhost", 0, steady_now() + 20s);
    if (outcome || !outcome.error().message.contains("look-up")) ++*count;
  };
  io::task_group tasks;
  for (int number = 0; number < 50; ++number) tasks.spawn("a test", look_up(&answered));
  run_script("true");
  for (const auto deadline = steady_now() + 21s; answered < 50 && steady_now() < deadline;) io::run(io::sleep_for(1ms));
  CHECK(answered == 50);
}

TEST_CASE("a crowd of waiters wakes in order, and lets other work in between") {
  io::event changed;
  std::vector<int> order;
  const auto wait = [](io::event* awaited, std::vector<int>* woken, int number) -> task<> {
    if (co_await awaited->wait_until()) woken->push_back(number);
  };
  io::task_group tasks;
  for (int number = 0; number < 50; ++number) tasks.spawn("a test", wait(&changed, &order, number));
  io::run(io::sleep_for(1ms));
  changed.notify_all();
  io::run(io::yield());
  CHECK(order.size() < 25);
  while (order.size() < 50) io::run(io::yield());
  CHECK(std::ranges::is_sorted(order));
}

TEST_CASE("a command whose caller is cancelled is killed and reaped") {
  int pid = 0;
  io::run_options options;
  options.on_output = [&pid](std::string_view line) { pid = to_number<int>(trim(line)).value_or(0); };
  const auto run_it = [](io::command program, io::run_options how) -> task<> {
    co_await io::run_command(std::move(program), std::move(how));
  };
  {
    io::task_group tasks;
    tasks.spawn("a test", run_it({.arguments = {"sh", "-c", "echo $$; exec sleep 600"}}, options));
    REQUIRE(run_until([&] { return pid != 0; }));
  }
  CHECK(run_until([&] { return kill(pid, 0) != 0; }));
}
