#include <catch2/generators/catch_generators.hpp>
#include <csignal>

#include <fcntl.h>

#include "runner/apptainer/runtime.hpp"
#include "runner/htcondor/cgroup.hpp"
#include "runner/htcondor/journal_writer.hpp"
#include "runner/network/hosts.hpp"
#include "runner/pod/container_stats.hpp"
#include "runner/pod/namespaces.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

TEST_CASE("HTCondor's ads and addresses are read") {
  CHECK(runner::ad_value("MachineName = 1\nMachine = \"a = b\"\n", "Machine") == "a = b");
  CHECK(runner::address_in("<192.0.2.1:9618?sock=x>") == "192.0.2.1");
  CHECK(runner::address_in("<[2001:db8::1]:9618>") == "2001:db8::1");
}

TEST_CASE("behind a stalled stream the oldest output is dropped, and the state still arrives") {
  auto ends = io::make_pipe().value();
  runner::journal_writer writer({}, std::move(ends.writer));
  writer.add_state({.machine = "m"});
  const std::string chunk(32 << 10, 'x');
  for (std::uint64_t count = 0; count < 200; ++count) writer.add_log(0, 1, count * chunk.size(), chunk);

  const io::stream reader(std::move(ends.reader));
  std::string arrived;
  const auto read = [&](std::uint64_t offset, std::size_t count) { return arrived.substr(offset, count); };
  while (!arrived.contains(cat(" ", 199 * chunk.size(), " "))) arrived += io::run(reader.read());
  CHECK(arrived.size() < 3 << 20);
  CHECK(journal::latest_snapshot(read, 0, arrived.size()).value().machine == "m");
  reader.close();
  const auto before = std::signal(SIGPIPE, SIG_IGN);
  io::run(io::sleep_for(20ms));
  (void)std::signal(SIGPIPE, before);
}

TEST_CASE("a draft that cannot be written does not replace the journal") {
  const scratch directory;
  const runner::job self{.directory = directory.path(), .plan = {.spooled = true}};
  const auto draft = self.journal_path() + ".new";
  const bool fails_always = GENERATE(false, true);
  if (fails_always) std::filesystem::create_directory(draft);
  if (!fails_always) std::filesystem::create_symlink("/dev/full", draft);

  runner::journal_writer writer(self, {});
  writer.add_state({.machine = "m"});
  const std::string chunk(32 << 10, 'x');
  for (std::uint64_t count = 0; count < 70; ++count) writer.add_log(0, 1, count * chunk.size(), chunk);

  REQUIRE_FALSE(std::filesystem::is_symlink(self.journal_path()));
  const auto text = io::read_file(self.journal_path(), 2 << 20).value();
  const auto read = [&](std::uint64_t offset, std::size_t count) { return text.substr(offset, count); };
  CHECK(journal::latest_snapshot(read, 0, text.size()).value().machine == "m");
  CHECK(text.contains(cat(" ", 69 * chunk.size(), " ")));
}

TEST_CASE("the layer gets its own temporary and working directories, and hides none of the image's links") {
  namespace fs = std::filesystem;
  const scratch directory;
  fs::create_directories(directory / "image/tmp");
  fs::create_directories(directory / "image/var");
  fs::permissions(directory / "image/tmp", fs::perms::all | fs::perms::sticky_bit);
  fs::create_directory_symlink("../tmp", directory / "image/var/tmp");
  runner::claim_directories({.image = directory / "image", .directory = directory / "run"},
                            "/opt/app/../../../../escape");

  strings made;
  for (const auto& each : fs::recursive_directory_iterator(directory / "run"))
    made.push_back(fs::relative(each, directory / "run"));
  std::ranges::sort(made);
  CHECK(made == strings{"upper", "upper/escape", "upper/etc", "upper/run", "upper/tmp"});
  CHECK(fs::status(directory / "run/upper/tmp").permissions() == (fs::perms::all | fs::perms::sticky_bit));
}

TEST_CASE("a pod that must run only once starts only if no earlier attempt can have started it") {
  const auto may_have_run = [](std::uint32_t attempt, runner::job_history earlier, bool has_chirp) {
    return runner::may_have_run({.attempt = attempt, .earlier = std::move(earlier)}, has_chirp);
  };
  CHECK_FALSE(may_have_run(1, {}, false));
  CHECK_FALSE(may_have_run(2, {}, true));
  CHECK(may_have_run(2, {}, false));
  CHECK(may_have_run(2, {.marked = true}, true));
  CHECK_FALSE(may_have_run(2, {.starts = 1, .watched_starts = 1}, true));
  CHECK(may_have_run(3, {.starts = 2, .watched_starts = 1}, true));
  CHECK_FALSE(may_have_run(3, {.starts = 2, .requeues = 2}, false));
  CHECK(may_have_run(4, {.starts = 2, .requeues = 2}, false));
}

TEST_CASE("a job looks for another machine until it has seen five, or comes back to one") {
  const auto looks_on = [](std::uint32_t requeues, std::string last_slot) {
    return runner::may_try_another_machine({.plan = {.may_requeue = true},
                                            .earlier = {.requeues = requeues, .last_slot = std::move(last_slot)},
                                            .machine = "b"});
  };
  CHECK((looks_on(0, "slot1@b") && looks_on(3, "slot1@ab")));
  CHECK_FALSE((looks_on(1, "slot1@b") || looks_on(4, "slot1@a")));
  CHECK_FALSE(runner::may_try_another_machine({}));
}

TEST_CASE("subordinate ids are found by name and by number") {
  const auto* const passwd = "ann:x:1000:1000::/:/bin/sh\n";
  CHECK(runner::subordinate_range("bob:1:2\nann:100000:65536\n", passwd, 1000).value().first == 100000);
  CHECK(runner::subordinate_range("ann:5:0\n2000:7:9", passwd, 2000).value().count == 9);
  CHECK_FALSE(runner::subordinate_range("ann:5:0\n", passwd, 1000));
}

TEST_CASE("the count of memory kills is found in either version of cgroups") {
  CHECK(runner::oom_counter_files("4:cpu,memory:/outer/job\n", "1 0 0:1 /outer /cg/m rw - cgroup c rw,cpu,memory\n") ==
        strings{"/cg/m/job/memory.oom_control"});
  CHECK(runner::oom_counter_files("0::/a/job\n", "1 0 0:1 / /cg rw - cgroup2 c rw\n").at(0) ==
        "/cg/a/job/memory.events");
}

TEST_CASE("the pod's hosts file has its own name first") {
  const std::string aliases = "\n# Entries added by HostAliases.\n192.0.2.9\ta\tb\n";
  runner::job self{.plan = {.hostname = "w", .full_hostname = "w.s", .host_aliases = {{"192.0.2.9", {"a", "b"}}}},
                   .address = "192.0.2.1"};
  CHECK(runner::hosts_file(self, "machine's").starts_with("# Kubernetes-managed hosts file.\n"));
  CHECK(runner::hosts_file(self, "machine's").contains("192.0.2.1\tw.s\tw\n" + aliases));
  self.plan.hostname = "w.s";
  self.plan.private_network = true;
  CHECK(runner::hosts_file(self, "machine's").ends_with("127.0.0.1\tw.s\tw\n" + aliases));
}

TEST_CASE("a container's CPU counter never falls, and its rate spans at least a second") {
  const instant started;
  runner::container_stats stats(started);
  CHECK(stats.add_sample({.cpu_nanoseconds = 1000}, started + 2s).cpu_nanocores == 500);
  CHECK(stats.add_sample({.cpu_nanoseconds = 9000}, started + 2100ms).cpu_nanocores == 500);
  const auto usage = stats.add_sample({.cpu_nanoseconds = 10}, started + 4s);
  CHECK((usage.cpu_nanoseconds == 1000 && usage.cpu_nanocores == 0));
}
