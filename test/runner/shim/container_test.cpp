#include <sys/stat.h>
#include <unistd.h>

#include "common/io/files.hpp"
#include "common/io/system.hpp"
#include "runner/shim/account.hpp"
#include "runner/shim/command.hpp"
#include "runner/shim/root.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;
using namespace interlink::shim;

TEST_CASE("an entrypoint is recovered from Apptainer's runscript, whatever it holds") {
  const auto assignment = [](std::string_view name, const strings& words) {
    strings quoted;
    for (auto word : words) {
      for (const auto* special : {"\\", "\"", "$", "`"}) word = replace_all(word, special, cat("\\", special));
      quoted.push_back(cat("\"", replace_all(word, "'", R"('"'"')"), "\""));
    }
    return cat(name, "='", join(quoted, " "), "'\n");
  };
  for_all([&] {
    const auto any_words = rc::gen::resize(
        5,
        rc::gen::container<strings>(rc::gen::container<std::string>(rc::gen::elementOf(std::string("a '\"\\$`\n")))));
    const auto entrypoint = *any_words;
    const auto defaults = *any_words;
    const auto script =
        cat("#!/bin/sh\n", assignment("OCI_ENTRYPOINT", entrypoint), assignment("OCI_CMD", defaults), "exec \"$@\"\n");
    auto expected = entrypoint;
    expected.insert(expected.end(), defaults.begin(), defaults.end());
    RC_ASSERT(resolve_command({}, script) == expected);
  });
  CHECK(resolve_command({.args = {"a"}}, "#!/bin/sh\nexec app\n") == strings{runscript_path, "a"});
}

TEST_CASE("the user and the group are chosen as under containerd") {
  const account_files files{"# note\nroot:x:0:0::/root:/bin/sh\r\nweb:x:101:102:Web:/srv:/bin/sh\n",
                            "root:x:0:\nweb:x:102:\nadm:x:4:other,web\n"};
  const auto chosen = [&](std::string image_user, const k8s::security_context& security = {}) {
    const auto found =
        choose_account({.job = {500, 501}, .image_user = std::move(image_user), .security = security}, files);
    return found ? cat(found->user, ":", found->group, " ", found->home, " +", found->supplementary_groups.size())
                 : found.error().message;
  };
  CHECK(chosen("") == "500:501  +0");
  CHECK(chosen("", {.group = 9, .non_root = true}) == "500:9  +0");
  CHECK(chosen("web") == "101:102 /srv +1");
  CHECK(chosen("101:adm") == "101:4 /srv +0");
  CHECK(chosen("7") == "7:0 / +0");
  CHECK(chosen("web:adm", {.user = 0}) == "0:0 /root +0");
  CHECK(chosen("root", {.non_root = true}).contains("runAsNonRoot"));
  CHECK(chosen("nobody").contains("/etc/passwd"));
  CHECK(chosen("web:nogroup").contains("/etc/group"));

  const auto added = with_entries_for({.user = 500, .group = 4, .name = "web"}, "/h", files);
  CHECK(added.users == files.users + "job500:x:500:4::/h:/bin/sh\n");
  CHECK(added.groups == files.groups);
}

TEST_CASE("variables are layered: HTCondor's, the image's, the site's, the pod's") {
  start_request start{.env = {{"A", "pod"}},
                      .default_env = {{"A", "job"}, {"B", "job"}, {"C", "job"}},
                      .contained = true,
                      .image_env = {"A=image", "B=image", "D=image", "PATH=/opt"}};
  const string_map from_runtime{
      {"D", "site"}, {"PATH", "/opt:/bin:/sbin"}, {"HOME", "/root"}, {"LD_LIBRARY_PATH", "/.singularity.d/libs"}};
  CHECK(resolve_environment(start, from_runtime, "/h") ==
        string_map{{"A", "pod"}, {"B", "image"}, {"C", "job"}, {"D", "site"}, {"HOME", "/h"}, {"PATH", "/opt"}});
  CHECK(resolve_environment(start, {{"PATH", "/opt:/site"}}, "").at("PATH") == "/opt:/site");
  start.gpus = true;
  CHECK(resolve_environment(start, from_runtime, "").at("LD_LIBRARY_PATH") == driver_libraries);
  // A plain root file system has no script that sets the variable.
  CHECK(resolve_environment(start, {}, "").at("LD_LIBRARY_PATH") == driver_libraries);
}

TEST_CASE("mount points are read with their escapes, outermost first") {
  CHECK(mount_points("3 1 0:1 / /a\\040b/c rw - tmpfs x rw\n2 1 0:1 / /a\\040b rw - tmpfs x rw\ntorn\n") ==
        strings{"/a b", "/a b/c"});
}

TEST_CASE("owners are restored within a bound: private and small files first, and setuid files always") {
  const scratch directory;
  constexpr std::int64_t unit = 64 << 10;
  std::string list;
  const auto add = [&](std::string_view name, std::int64_t units, unsigned mode) {
    const auto path = cat(directory.path(), "/", name);
    std::string content;
    while (std::ssize(content) < units * unit) content += io::random_hex(256);
    REQUIRE(io::write_file(path, content, mode));
    list.append(cat(geteuid(), " ", getegid(), " ", path)).push_back('\0');
  };
  const auto restored_within = [&list](std::int64_t units) {
    const auto done = restore_owners(list, units * unit + unit / 2);
    return std::pair(done.copied_bytes / unit, static_cast<std::int64_t>(done.files_left_out));
  };
  using units_and_left_out = std::pair<std::int64_t, std::int64_t>;
  add("large", 8, 0644);
  add("small", 1, 0644);
  add("private", 2, 0600);
  CHECK(restored_within(11) == units_and_left_out(11, 0));
  CHECK(restored_within(10) == units_and_left_out(3, 1));
  CHECK(restored_within(2) == units_and_left_out(2, 2));
  add("setuid", 4, 04755);
  CHECK(restored_within(0) == units_and_left_out(4, 3));
  struct stat status{};
  REQUIRE(stat(cat(directory.path(), "/setuid").c_str(), &status) == 0);
  CHECK((status.st_mode & S_ISUID) != 0);
}
