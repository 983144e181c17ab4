#include "daemon/config/yaml.hpp"

#include <catch2/generators/catch_generators.hpp>

#include "support/property.hpp"

using namespace interlink;

namespace {

/// The first document as JSON, or the failure.
std::string yaml_as_json(std::string_view text) {
  const auto documents = config::parse_yaml(text, "f");
  if (!documents) return documents.error().message;
  return documents->empty() ? "" : to_text(config::to_json(documents->front()));
}

}  // namespace

TEST_CASE("plain scalars are typed as kubectl types them, and quoted ones stay text") {
  CHECK(yaml_as_json("[1, -2, 0440, 0o17, 0x1f, 0, true, No, ~, 1.5Gi, 1.2.3, nan, inf]") ==
        R"([1,-2,288,15,31,0,true,false,null,"1.5Gi","1.2.3","nan","inf"])");
  CHECK(yaml_as_json("['1', \"true\", !!str 5, 'null']") == R"(["1","true","5","null"])");
  CHECK(parse_json(yaml_as_json("0.5"))->as_double() == 0.5);
}

TEST_CASE("aliases and merge keys are resolved, and a map's own keys win") {
  CHECK(yaml_as_json("a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}\nc: {<<: [{r: 4}, *x]}") ==
        R"({"a":{"p":1,"q":2},"b":{"q":3,"p":1},"c":{"r":4,"p":1,"q":2}})");
}

TEST_CASE("empty documents are left out") {
  const auto documents = config::parse_yaml("---\n# nothing\n---\na: 1\n---\nb: 2\n---\n", "f");
  REQUIRE(documents->size() == 2);
  CHECK(documents->back().line == 6);
}

TEST_CASE("a fault in the YAML names its line") {
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {"a: 1\nb: 2\na: 3\n", "f:3: a: the key is given twice"},
      {"a: 1\nb: &x [*x]\n", "f:2: an alias refers to a value that holds it"},
      {"a: 1\n[b]: 2\n", "f:2: a key must be plain text"},
      {"a: 1\n<<: 2\n", "f:2: << must name a map"},
      {"a: 1\nb: caf\xe9\n", "f:2: the text is not UTF-8"},
      {"a: 1\nb: c: d\n", "f:2: "},
      {"a:\n\tb: 1\n", "f:2: the line is indented with a tab"},
      {"a:\u00a01\nb: 2\n", "f:1: the line has a no-break space"},
      {"a:\n\u00a0\u00a0b: 1\n", "f:2: the line has a no-break space"},
      {"```yaml\na: 1\n```\n", "f:1: this is Markdown's code fence"},
      {",", "f:1: unexpected text"},
  }));
  CAPTURE(text, yaml_as_json(text));
  CHECK(yaml_as_json(text).starts_with(message));
}

TEST_CASE("size, depth and the expansion of aliases are bounded") {
  std::string wide = "k0: &k0 [x, x, x, x, x, x, x, x]\n";
  std::string deep = "k0: &k0 [x]\n";
  for (int level = 1; level < 100; ++level) {
    const auto below = cat("*k", level - 1);
    wide += cat("k", level, ": &k", level, " [", join(strings(8, below), ", "), "]\n");
    deep += cat("k", level, ": &k", level, " [", below, "]\n");
  }
  CHECK(yaml_as_json(wide).contains("too large once its aliases are expanded"));
  CHECK(yaml_as_json(deep).contains("nested too deeply"));
  CHECK(yaml_as_json(std::string(100, '[') + std::string(100, ']')).contains("nested too deeply"));
  CHECK(yaml_as_json(std::string(config::max_yaml_bytes + 1, '#')).contains("larger than 4 MiB"));
}

TEST_CASE("JSON's surrogate pairs are one character") {
  CHECK(yaml_as_json(R"({"a": "\ud83d\ude00 \\ud83d \u00e9"})") == "{\"a\":\"\U0001f600 \\\\ud83d \u00e9\"}");
}

TEST_CASE("JSON reads the same as YAML") {
  for_all([](const std::map<std::string, std::vector<std::pair<std::string, std::int64_t>>>& content) {
    json::object object;
    for (const auto& [key, pairs] : content) {
      auto& list = object[valid_utf8(key)].emplace_array();
      for (const auto& [text, number] : pairs) list.insert(list.end(), {json::string(valid_utf8(text)), number});
    }
    RC_ASSERT(yaml_as_json(to_text(object)) == to_text(object));
  });
}

TEST_CASE("any text gives documents or a failure that names the file") {
  const strings chunks{"a",  ": ", "- ", "\n", "  ", "[",  "]", "{",   "}",   ",",  "&x ", "*x",
                       "<<", "'",  "\"", "|",  "? ", "\\", "#", "---", "...", "\r", "\t",  "\xff"};
  for_all(
      [&] {
        const auto documents =
            config::parse_yaml(join(*rc::gen::container<strings>(rc::gen::elementOf(chunks)), ""), "f");
        if (!documents) RC_ASSERT(documents.error().message.starts_with("f:"));
      },
      1000);
}
