#include "daemon/jobs/store/data_directory.hpp"

#include <future>

#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

std::map<std::string, tracking::record> load_all(store::data_folder& disk) {
  std::map<std::string, tracking::record> found;
  REQUIRE(disk.load([&](const tracking::record& pod) { found[pod.spec.uid] = pod; }));
  return found;
}

}  // namespace

TEST_CASE("a data folder of format 1 opens whole") {
  const scratch folder;
  std::filesystem::copy(SOURCE_FOLDER "/test/formats/1", folder.path(), std::filesystem::copy_options::recursive);
  const auto disk = os::run(store::data_folder::open(folder.path())).value();
  const auto pod = load_all(*disk).at("running");
  const auto stored = source_file("test/formats/1/pods/running/record");
  CHECK(stored.starts_with(tracking::to_line(pod.spec) + "\n"));
  CHECK(stored.ends_with(tracking::to_line(pod.progress)));
  CHECK(disk->load_deletions().value().at(0).uid == "gone");
  CHECK(disk->load_schedds().value().empty());
}

TEST_CASE("a list of access points of format 1 opens whole") {
  const scratch folder;
  REQUIRE(os::write_file(folder / "access-points.json", source_file("test/formats/access-points-1.json")));
  const auto disk = os::run(store::data_folder::open(folder.path())).value();
  CHECK(disk->load_schedds().value() == string_map{{"here", ""}, {"north", "ap.example.org"}});
}

TEST_CASE("a later release's data is refused and left alone") {
  const scratch folder;
  auto disk = os::run(store::data_folder::open(folder.path())).value();
  REQUIRE(os::run(disk->add("u", R"({"version":2,"containers":{"of":"another shape"}})", "plan", instant::max())));
  CHECK(disk->load({}).error().message.contains("format 2"));
  CHECK(os::exists(disk->pod_folder("u")));
  os::run(os::sleep_for(1ms));
  disk.reset();
  REQUIRE(os::write_file(folder / "instance.json", R"({"version":2,"id":"a"})"));
  CHECK(os::run(store::data_folder::open(folder.path())).error().message.contains("version"));
}

TEST_CASE("a record stays small however often it is saved, and a torn save costs only itself") {
  const scratch folder;
  const auto disk = os::run(store::data_folder::open(folder.path())).value();
  REQUIRE(os::run(
      disk->add("u", tracking::to_line(tracking::pod_spec{.uid = "u", .name = "n", .space = "s", .containers = {{}}}),
                "plan", instant::max())));
  tracking::record pod{.spec = {.uid = "u"}, .progress = {.state = {.machine = std::string(5000, 'm')}}};
  for (int count = 0; count < 45; ++count) {
    pod.progress.job = cat(count, ".0");
    REQUIRE(os::run(disk->save(pod, false)));
  }
  const auto text = os::read_file(disk->pod_folder("u") + "/record", 80'000).value();
  CHECK(load_all(*disk).at("u").progress.job == "44.0");
  for_all(
      [&] {
        const auto torn = text.substr(0, text.size() - *rc::gen::inRange<std::size_t>(1, 5000));
        RC_ASSERT(tracking::read_record(torn).value().progress.job == "43.0");
      },
      20);
  os::run(os::sleep_for(1ms));
}

TEST_CASE("a folder that cannot be listed is not taken for an empty one") {
  namespace fs = std::filesystem;
  const scratch folder;
  const auto disk = os::run(store::data_folder::open(folder.path())).value();
  for (const auto* name : {"pods", "deleted"}) fs::permissions(folder / name, fs::perms::none);
  CHECK(disk->load({}).error().message.contains("Permission denied"));
  CHECK(disk->load_deletions().error().message.contains("Permission denied"));
  for (const auto* name : {"pods", "deleted"}) fs::permissions(folder / name, fs::perms::owner_all);
}

TEST_CASE("a create and a delete do not wait for ever on a disk that hangs") {
  const scratch folder;
  const auto disk = os::run(store::data_folder::open(folder.path())).value();
  std::promise<void> recovery;
  os::spawn(os::offload([recovered = recovery.get_future().share()] { recovered.wait(); }));
  os::run(os::sleep_for(1ms));
  CHECK(os::run(disk->add("u", "record", "plan", steady_now() + 10ms)).error().message.contains("does not answer"));
  CHECK_FALSE(os::run(disk->mark_deleted("u", false, steady_now() + 10ms)));
  recovery.set_value();
  CHECK(os::run(disk->mark_deleted("v", false, instant::max())));
  os::run(os::sleep_for(1ms));
}
