#include "pods/store.hpp"

#include <fcntl.h>

#include "pods/journal_file.hpp"
#include "pods/view.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

std::map<std::string, pods::record> load_all(pods::store& disk) {
  std::map<std::string, pods::record> found;
  REQUIRE(disk.load([&](const pods::record& pod) { found[pod.spec.uid] = pod; }));
  return found;
}

std::string numbered_records(std::uint64_t first, std::uint64_t last) {
  std::string lines;
  for (auto number = first; number <= last; ++number) lines += journal::to_line({.at = {1, number}, .payload = "x"});
  return lines;
}

}  // namespace

TEST_CASE("a data folder of format 1 opens whole") {
  const scratch folder;
  std::filesystem::copy(SOURCE_FOLDER "/test/formats/1", folder.path(), std::filesystem::copy_options::recursive);
  const auto disk = os::run(pods::store::open(folder.path())).value();
  const auto pod = load_all(*disk).at("running");
  const auto stored = source_file("test/formats/1/pods/running/record");
  CHECK(stored.starts_with(pods::to_line(pod.spec) + "\n"));
  CHECK(stored.ends_with(pods::to_line(pod.progress)));
  CHECK(disk->load_deletions().at(0).uid == "gone");

  const auto file = os::open(disk->journal_path("running"), O_RDONLY).value();
  const auto state = journal::latest_snapshot(pods::source_of(file), 0, file.size()).value();
  CHECK((state.at.attempt == 2 && state.containers.back().now == journal::phase::running));
  const auto previous = pods::choose_run(pod, 1, true).value();
  std::string log;
  journal::forward_reader lines(pods::source_of(file), 0);
  while (const auto line = lines.next())
    log += journal::log_record(*line, previous).value_or(journal::record{}).payload;
  CHECK(log == "serving\n");
}

TEST_CASE("a later release's data is refused and left alone") {
  const scratch folder;
  auto disk = os::run(pods::store::open(folder.path())).value();
  REQUIRE(os::run(disk->add("u", R"({"version":2,"containers":{"of":"another shape"}})", "plan")));
  CHECK(disk->load({}).error().message.contains("format 2"));
  CHECK(os::exists(disk->pod_folder("u")));
  os::run(os::sleep_for(1ms));
  disk.reset();
  REQUIRE(os::write_file(folder / "instance.json", R"({"version":2,"id":"a"})"));
  CHECK(os::run(pods::store::open(folder.path())).error().message.contains("version"));
}

TEST_CASE("a record stays small however often it is saved, and a torn save costs only itself") {
  const scratch folder;
  const auto disk = os::run(pods::store::open(folder.path())).value();
  REQUIRE(os::run(disk->add(
      "u", pods::to_line(pods::pod_spec{.uid = "u", .name = "n", .space = "s", .containers = {{}}}), "plan")));
  pods::pod_progress progress{.state = {.machine = std::string(5000, 'm')}};
  for (int count = 0; count < 45; ++count) {
    progress.job = cat(count, ".0");
    REQUIRE(os::run(disk->save("u", pods::to_line(progress), false)));
  }
  const auto text = os::read_file(disk->pod_folder("u") + "/record", 80'000).value();
  CHECK(load_all(*disk).at("u").progress.job == "44.0");
  for_all(
      [&] {
        const auto torn = text.substr(0, text.size() - *rc::gen::inRange<std::size_t>(1, 5000));
        RC_ASSERT(pods::read_record(torn).value().progress.job == "43.0");
      },
      20);
  os::run(os::sleep_for(1ms));
}

TEST_CASE("pieces of a remote journal are joined without doubles or unnoticed gaps") {
  const scratch folder;
  const auto merge = [&](const std::string& piece, bool allow_gap) {
    REQUIRE(os::write_file(folder / "piece", piece));
    return pods::merge_journal(folder / "piece", folder / "journal", allow_gap)
        .value()
        .value_or(journal::position{})
        .sequence;
  };
  CHECK(merge(numbered_records(2, 4), false) == 0);
  CHECK(merge(numbered_records(1, 4) + "J1 1 5 half", false) == 4);
  CHECK(merge(numbered_records(3, 6).substr(9), false) == 6);
  CHECK(merge(numbered_records(8, 9), false) == 0);
  CHECK(merge(numbered_records(8, 9), true) == 9);
  CHECK(split(os::read_file(folder / "journal").value(), "\n") ==
        split(numbered_records(1, 6) + numbered_records(8, 9), "\n"));
}
