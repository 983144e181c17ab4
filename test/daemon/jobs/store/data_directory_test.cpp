#include "daemon/jobs/store/data_directory.hpp"

#include <future>

#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

std::map<std::string, jobs::record> load_all(store::data_directory& disk) {
  std::map<std::string, jobs::record> found;
  REQUIRE(disk.load([&](const jobs::record& pod) { found[pod.spec.uid] = pod; }));
  return found;
}

}  // namespace

TEST_CASE("a data directory of format 1 opens whole") {
  const scratch directory;
  std::filesystem::copy(SOURCE_DIRECTORY "/test/formats/1", directory.path(), std::filesystem::copy_options::recursive);
  const auto disk = io::run(store::data_directory::open(directory.path())).value();
  const auto pod = load_all(*disk).at("running");
  const auto stored = source_file("test/formats/1/pods/running/record");
  CHECK(stored.starts_with(jobs::to_line(pod.spec) + "\n"));
  // Its snapshot gains a version as it is read.
  auto progress = pod.progress;
  CHECK(std::exchange(progress.state.version, 0) == journal::snapshot_version);
  CHECK(stored.ends_with(jobs::to_line(progress)));
  CHECK(disk->load_deletions().value().at(0).uid == "gone");
  CHECK(disk->load_schedds().value().empty());
}

TEST_CASE("a list of access points of format 1 opens whole") {
  const scratch directory;
  REQUIRE(io::write_file(directory / "access-points.json", source_file("test/formats/access-points-1.json")));
  const auto disk = io::run(store::data_directory::open(directory.path())).value();
  CHECK(disk->load_schedds().value() == string_map{{"here", ""}, {"north", "ap.example.org"}});
}

TEST_CASE("a later release's data is refused and left alone") {
  const scratch directory;
  auto disk = io::run(store::data_directory::open(directory.path())).value();
  REQUIRE(io::run(disk->add("u", R"({"version":2,"containers":{"of":"another shape"}})", "plan", instant::max())));
  CHECK(disk->load({}).error().message.contains("format 2"));
  CHECK(io::exists(disk->pod_directory("u")));
  io::run(io::sleep_for(1ms));
  disk.reset();
  REQUIRE(io::write_file(directory / "instance.json", R"({"version":2,"id":"a"})"));
  CHECK(io::run(store::data_directory::open(directory.path())).error().message.contains("version"));
}

TEST_CASE("a record stays small however often it is saved, and a torn save costs only itself") {
  const scratch directory;
  const auto disk = io::run(store::data_directory::open(directory.path())).value();
  REQUIRE(io::run(
      disk->add("u", jobs::to_line(jobs::pod_spec{.uid = "u", .name = "n", .namespace_name = "s", .containers = {{}}}),
                "plan", instant::max())));
  jobs::record pod{.spec = {.uid = "u"}, .progress = {.state = {.machine = std::string(5000, 'm')}}};
  for (int count = 0; count < 45; ++count) {
    pod.progress.job = cat(count, ".0");
    REQUIRE(io::run(disk->save(pod, false)));
  }
  const auto text = io::read_file(disk->pod_directory("u") + "/record", 80'000).value();
  CHECK(load_all(*disk).at("u").progress.job == "44.0");
  for_all(
      [&] {
        const auto torn = text.substr(0, text.size() - *rc::gen::inRange<std::size_t>(1, 5000));
        RC_ASSERT(jobs::read_record(torn).value().progress.job == "43.0");
      },
      20);
  io::run(io::sleep_for(1ms));
}

TEST_CASE("a directory that cannot be listed is not taken for an empty one") {
  namespace fs = std::filesystem;
  const scratch directory;
  const auto disk = io::run(store::data_directory::open(directory.path())).value();
  for (const auto* name : {"pods", "deleted"}) fs::permissions(directory / name, fs::perms::none);
  CHECK(disk->load({}).error().message.contains("Permission denied"));
  CHECK(disk->load_deletions().error().message.contains("Permission denied"));
  for (const auto* name : {"pods", "deleted"}) fs::permissions(directory / name, fs::perms::owner_all);
}

TEST_CASE("a create and a delete do not wait for ever on a disk that hangs") {
  const scratch directory;
  const auto disk = io::run(store::data_directory::open(directory.path())).value();
  std::promise<void> recovery;
  io::task_group tasks;
  tasks.spawn("a write that hangs", io::offload([recovered = recovery.get_future().share()] { recovered.wait(); }));
  io::run(io::sleep_for(1ms));
  CHECK(io::run(disk->add("u", "record", "plan", steady_now() + 10ms)).error().message.contains("does not answer"));
  CHECK_FALSE(io::run(disk->mark_deleted("u", false, steady_now() + 10ms)));
  recovery.set_value();
  CHECK(io::run(disk->mark_deleted("v", false, instant::max())));
  io::run(io::sleep_for(1ms));
}

TEST_CASE("a plan is replaced whole, and does not come back once its pod has been deleted") {
  for (const bool is_submitting : {true, false}) {
    const scratch directory;
    const auto disk = io::run(store::data_directory::open(directory.path())).value();
    REQUIRE(io::run(disk->add("u", "spec", "first", instant::max())));
    REQUIRE(io::run(disk->replace_plan("u", "second")));
    CHECK(io::run(disk->read_plan("u")) == "second");

    REQUIRE(io::run(disk->mark_deleted("u", is_submitting, instant::max())));
    const auto files = io::list_directory(disk->pod_directory("u"));
    REQUIRE(io::run(disk->replace_plan("u", "secret")));
    CHECK(io::run(disk->read_plan("u")).value_or("").empty());
    CHECK(io::list_directory(disk->pod_directory("u")) == files);
    io::run(disk->close());
  }
}
