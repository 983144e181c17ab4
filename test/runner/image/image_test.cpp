#include <sys/xattr.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "runner/image/cache.hpp"
#include "runner/image/config.hpp"
#include "runner/image/digest.hpp"
#include "runner/image/layers.hpp"
#include "runner/image/manifest.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

struct member {
  std::string name;
  char type = '0';  // tar's: 0 a file, 1 a hard link, 2 a link, 5 a directory
  std::string link;
  unsigned owner = 0;
  std::string content;
};

std::string tar_of(const std::vector<member>& members) {
  std::string archive;
  for (const auto& each : members) {
    std::string header(512, '\0');
    const auto put_number = [&](std::size_t at, int digits, unsigned value) {
      (void)std::snprintf(&header[at], digits + 1, "%0*o", digits, value);
    };
    each.name.copy(header.data(), 99);
    header.replace(257, 8, "ustar\00000", 8);
    put_number(100, 7, 0555);
    put_number(108, 7, each.owner);
    put_number(116, 7, 0);
    put_number(124, 11, static_cast<unsigned>(each.content.size()));
    put_number(136, 11, 0);
    header.replace(148, 8, 8, ' ');
    header[156] = each.type;
    each.link.copy(&header[157], 99);
    unsigned sum = 0;
    for (const unsigned char byte : header) sum += byte;
    put_number(148, 6, sum);
    archive += header + each.content;
    archive.resize((archive.size() + 511) / 512 * 512, '\0');
  }
  return archive + std::string(1024, '\0');
}

result<> add(image::layer_stack& layers, const std::vector<member>& members) {
  return layers.add([archive = tar_of(members)]() mutable { return result<std::string>(std::exchange(archive, {})); });
}

task<result<>> put_a_file(std::string directory) {
  co_return io::write_file(directory + "/file", std::string(100'000, 'x'));
}

}  // namespace

TEST_CASE("no layer reaches outside its image, whatever its names and links") {
  for_all([] {
    const scratch directory;
    (void)io::make_directories(directory / "root");
    (void)io::make_directories(directory / "outside");
    (void)io::write_file(directory / "outside/a", "kept");
    const auto any_path = rc::gen::element<std::string>("a", "b", "a/a", "b/a", "a/.wh.a", "b/.wh..wh..opq", ".wh...",
                                                        "..", "../outside", "../outside/a", "a/../../outside/b",
                                                        directory / "outside", directory / "outside/a");
    image::layer_stack layers(directory / "root");
    for (int layer = 0; layer < 3; ++layer) {
      std::vector<member> members(4);
      for (auto& each : members) each = {*any_path, *rc::gen::element('0', '1', '2', '2', '5'), *any_path};
      (void)add(layers, members);
    }
    RC_ASSERT(io::list_directory(directory.path()) == (strings{"outside", "root"}));
    RC_ASSERT(io::list_directory(directory / "outside") == strings{"a"});
    RC_ASSERT(io::read_file(directory / "outside/a").value() == "kept");
    RC_ASSERT(std::filesystem::hard_link_count(directory / "outside/a") == 1U);
  });
}

TEST_CASE("the owners of an image's files are noted, until a later layer replaces them") {
  const scratch directory;
  image::layer_stack layers(directory.path());
  REQUIRE(add(layers, {{"d/", '5', "", 7}, {"d/gone", '0', "", 7}, {"d/rooted", '0', "", 7}, {"e/f", '0', "", 8}}));
  REQUIRE(add(layers, {{"d/.wh.gone"}, {"d/rooted"}, {".wh.e"}}));
  CHECK(layers.owners() == std::string("7 0 /d\0", 7));
  CHECK(layers.add([] { return result<std::string>(fail("the line went dead")); }).error().message ==
        "the line went dead");
}

TEST_CASE("a whiteout hides the lower layers and spares its own, wherever it stands") {
  for (const auto* whiteout : {".wh.d", "d/.wh..wh..opq"}) {
    std::vector<member> upper{{whiteout}, {"d/new"}, {"d/sub/new"}, {"d/bare/.wh.old"}};
    std::ranges::sort(upper, {}, &member::name);
    do {
      const scratch directory;
      image::layer_stack layers(directory.path());
      REQUIRE(add(layers, {{"d/old"}, {"d/sub/old"}, {"d/bare/old"}, {"first"}, {".wh.first"}}));
      REQUIRE(add(layers, upper));
      CHECK(io::list_directory(directory.path()) == strings{"d", "first"});
      CHECK(io::list_directory(directory / "d") == strings{"bare", "new", "sub"});
      CHECK(io::list_directory(directory / "d/sub") == strings{"new"});
      CHECK(io::list_directory(directory / "d/bare").empty());
    } while (std::ranges::next_permutation(upper, {}, &member::name).found);
  }
}

TEST_CASE("a layer's user attributes are kept, except those that instruct an overlay") {
  const scratch directory;
  if (setxattr(directory.path().c_str(), "user.trial", "", 0, 0) != 0) SKIP("no extended attributes here");
  const member attributes{
      .name = "pax", .type = 'x', .content = "28 SCHILY.xattr.user.kind=a\n38 SCHILY.xattr.user.overlay.opaque=y\n"};
  image::layer_stack layers(directory.path());
  REQUIRE(add(layers, {attributes, {"file"}, attributes, {"d/", '5'}}));
  for (const auto& path : {directory / "file", directory / "d"}) {
    CHECK(getxattr(path.c_str(), "user.kind", nullptr, 0) == 1);
    CHECK(getxattr(path.c_str(), "user.overlay.opaque", nullptr, 0) == -1);
  }
}

TEST_CASE("an image's variables are recovered from Apptainer's script, whatever they hold") {
  for_all([] {
    const auto value = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("a '\"\\$`\n{}")));
    auto escaped = value;
    for (const auto* special : {"\\", "\"", "`", "$"}) escaped = replace_all(escaped, special, cat("\\", special));
    const auto recovered = [](const std::string& quoted) {
      return image::read_variables_script(
          cat("#!/bin/sh\nexport PATH=", quoted, "\nexport A=\"${A:-", quoted, "}\"\nexport B=\"${B:-}\"\n"));
    };
    const strings expected{"PATH=" + value, "A=" + value, "B="};
    RC_ASSERT(recovered(json_string(escaped)) == expected);
    // With nothing but backslashes to go by, the form of Apptainer 1.5 cannot be told from the earlier one.
    if (value.find_first_of("$`\n") != std::string::npos) RC_ASSERT(recovered(cat("\"", escaped, "\"")) == expected);
    const auto safe = image::write_variables_script({"A=" + value});
    RC_ASSERT(safe.empty() || shell_words(safe) == (strings{"export", "A=" + value}));
  });
  CHECK_FALSE(image::read_variables_script("export A=\"$B\"\n"));
  CHECK((image::signal_number("SIGQUIT") == SIGQUIT && image::signal_number("10") == 10 &&
         image::signal_number("") == SIGTERM));
}

TEST_CASE("what a registry says is read") {
  const auto challenges = image::read_challenges(
      R"(Negotiate, NTLM YQ==,, Basic realm="a \", Bearer b", Bearer realm="https://a/t?x=1,2", Service = reg,scope="pull,push")");
  REQUIRE(challenges.size() == 4);
  CHECK(challenges[2].parameters.at("realm") == "a \", Bearer b");
  const auto& challenge = challenges[3];
  CHECK(challenge.scheme == "bearer");
  CHECK(challenge.parameters == string_map{{"realm", "https://a/t?x=1,2"}, {"service", "reg"}, {"scope", "pull,push"}});
  CHECK(image::registry_error_message("<h1>Bad\ngateway</h1>") == "<h1>Bad gateway</h1>");
  const auto* const foreign = R"({"manifests":[{"digest":"x","platform":{"os":"linux","architecture":"s390x"}}]})";
  CHECK(image::read_manifest(foreign, {"amd64", {""}}).error().message.contains("linux/amd64"));
  CHECK_FALSE(image::read_manifest(R"({"config":{"digest":"sha256:../../x"}})", {"amd64", {""}}));
  CHECK(image::sha256("abc").starts_with("ba7816bf8f01cfea"));
}

TEST_CASE("an index gives the best variant that the machine can run") {
  const auto entry = [](std::string_view variant) {
    const auto platform = cat(R"(,"platform":{"os":"linux","architecture":"amd64","variant":")", variant, "\"}");
    return cat(R"({"digest":"sha256:)", image::sha256(variant), "\"", variant == "any" ? "" : platform, "}");
  };
  const auto gives = [&](strings listed, std::string_view expected) {
    std::ranges::transform(listed, listed.begin(), entry);
    const auto found = image::read_manifest(cat(R"({"manifests":[)", join(listed, ","), "]}"), {"amd64", {"v2", ""}});
    return found && found->platform_manifest == "sha256:" + image::sha256(expected);
  };
  CHECK(gives({"any", "v3", "", "v2"}, "v2"));
  CHECK(gives({"any", "v3", ""}, ""));
  CHECK(gives({"v3", "any"}, "any"));
  CHECK_FALSE(gives({"v3"}, "v3"));
}

TEST_CASE("the cache evicts what was used longest ago, and never what is held") {
  const scratch directory;
  const auto images = image::cache::open(directory / "cache").value();
  const strings keys{image::sha256("held"), image::sha256("old"), image::sha256("new")};
  for (int age = 3; const auto& key : keys) {
    REQUIRE(io::run(images.make_once(key, put_a_file)));
    images.remember(key, key);
    images.evict(INT64_MAX);
    std::filesystem::last_write_time(images.path_of(key), std::filesystem::file_time_type::clock::now() - (age-- * 1h));
  }
  const auto held = io::run(images.hold(keys[0]));
  images.evict(250'000);
  CHECK((images.look_up(keys[0]) == keys[0] && images.look_up(keys[1]).empty() && images.look_up(keys[2]) == keys[2]));
  images.evict(0);
  CHECK((io::exists(images.path_of(keys[0])) && !io::exists(images.path_of(keys[2]))));
}
