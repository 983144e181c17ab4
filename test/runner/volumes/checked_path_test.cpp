#include "runner/volumes/checked_path.hpp"

#include "common/plan/plan.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

/// A root that pods may use, beside a directory whose name begins like it.
struct confinement_tree {
  confinement_tree() {
    std::filesystem::create_directories(root + "/inner");
    std::filesystem::create_directories(outside);
  }

  scratch directory;
  std::string root = io::real_path(directory.path()).value() + "/root";
  std::string outside = root + "-other";
};

}  // namespace

TEST_CASE("a confined path may follow links within its roots, and need not exist") {
  const confinement_tree tree;
  std::filesystem::create_directory_symlink("inner", tree.root + "/link");
  CHECK(runner::confined(tree.root, {tree.root}).value() == tree.root);
  CHECK(runner::confined(tree.root + "/link/new/file", {tree.root}).value() == tree.root + "/inner/new/file");
  CHECK(runner::confined(tree.root + "/inner/a", {tree.root + "/link"}).value() == tree.root + "/inner/a");
}

TEST_CASE("a confined path may not leave its roots by a link, by dots or by a longer name") {
  const confinement_tree tree;
  std::filesystem::create_directory_symlink(tree.outside, tree.root + "/link");
  for (const auto* tail : {"/link", "/link/new", "/../root-other", "/new/../../root-other", "-other"})
    CHECK(runner::confined(tree.root + tail, {tree.root}).error().kind == fault::forbidden);
  CHECK(runner::confined(tree.root + "/link", {}).value() == tree.outside);
}

TEST_CASE("opening a checked path makes what is missing only if asked to") {
  using runner::if_missing;
  const confinement_tree tree;
  const auto path = tree.root + "/a/b";
  CHECK(runner::open_resolved(path, if_missing::fail).error().kind == fault::not_found);
  CHECK_FALSE(io::exists(tree.root + "/a"));
  const auto held = runner::open_resolved(path, if_missing::make_file).value();
  CHECK(std::filesystem::is_regular_file(path));
  CHECK(io::real_path(runner::path_through(held)).value() == path);
}

TEST_CASE("no sub-path opens or makes anything outside its volume, whatever links that holds") {
  for_all([] {
    const confinement_tree tree;
    const auto any_target = rc::gen::element<std::string>("inner", "..", ".", "a", "b", "../root-other", tree.outside,
                                                          tree.outside + "/new");
    for (const auto* link : {"/a", "/b", "/inner/a"}) std::filesystem::create_symlink(*any_target, tree.root + link);
    const auto names = *rc::gen::container<strings>(3, rc::gen::element<std::string>("a", "b", "inner", "new", ".."));

    const auto held = runner::confined_below(tree.root, join(names, "/")).and_then([](const std::string& path) {
      return runner::open_resolved(path, runner::if_missing::make_directory);
    });
    if (held) RC_ASSERT(plan::lies_below(io::real_path(runner::path_through(*held)).value(), {tree.root}));
    RC_ASSERT(io::list_directory(tree.outside).empty());
    RC_ASSERT(io::list_directory(tree.directory.path()) == (strings{"root", "root-other"}));
  });
}

TEST_CASE("a directory that becomes a link after its check is neither opened nor written through") {
  namespace fs = std::filesystem;
  using runner::if_missing;
  const scratch directory;
  const auto volume = io::real_path(directory.path()).value() + "/volume";
  fs::create_directories(volume + "/a");
  fs::create_directories(directory / "outside");
  const auto inner = runner::confined_below(volume, "a/b/c").value();
  const auto outer = runner::confined_below(volume, "a").value();

  fs::remove(volume + "/a");
  fs::create_directory_symlink(directory / "outside", volume + "/a");
  for (const auto missing : {if_missing::fail, if_missing::make_directory, if_missing::make_file}) {
    CHECK(runner::open_resolved(inner, missing).error().kind == fault::forbidden);
    CHECK(runner::open_resolved(outer, missing).error().kind == fault::forbidden);
  }
  CHECK(io::list_directory(directory / "outside").empty());
  CHECK_FALSE(runner::confined_below(volume, "a/b"));
  CHECK_FALSE(runner::confined_below(outer, "b"));
}
