#include "common/util/text.hpp"

#include "common/util/ip_range.hpp"
#include "common/util/json.hpp"
#include "common/util/time.hpp"
#include "support/property.hpp"

using namespace interlink;

TEST_CASE("base64 carries any bytes") {
  for_all([](const std::string& bytes) { RC_ASSERT(from_base64(to_base64(bytes)) == bytes); });
  CHECK(to_base64("hi") == "aGk=");
  CHECK(from_base64("_-8") == "\xff\xef");
  CHECK_FALSE(from_base64("a b"));
  CHECK_FALSE(from_base64("abcde"));
}

TEST_CASE("any bytes make a JSON string, and valid UTF-8 stays as it is") {
  for_all([](const std::string& bytes) {
    RC_ASSERT(parse_json(json_string(bytes)).value().as_string() == valid_utf8(bytes));
  });
  CHECK(valid_utf8("é€𝄞") == "é€𝄞");
  CHECK(valid_utf8("\xc0\x80\xed\xa0\x80\xe2\x82") == std::string(7, '?'));
}

TEST_CASE("shell words are split but not expanded") {
  CHECK(shell_words(R"( a\ b "c\"\d $e" '' f'g h' )") == strings{"a b", R"(c"\d $e)", "", "fg h"});
  CHECK_FALSE(shell_words("'open"));
  for_all([](const strings& words) {
    std::string line;
    for (const auto& word : words) line += cat("'", replace_all(word, "'", R"('\'')"), "' ");
    RC_ASSERT(shell_words(line) == words);
  });
}

TEST_CASE("times are RFC 3339") {
  CHECK(format_precise_time(86'400'000'000'050) == "1970-01-02T00:00:00.000000050Z");
  CHECK(parse_time("1970-01-01T02:00:01.5+02:00") == 1'500'000'000);
  CHECK(parse_time("0001-01-01T00:00:00Z") == 0);
  CHECK(parse_time("2999-01-01T00:00:00Z") == INT64_MAX);
  for (const auto* bad : {"", "2020-01-01", "2020-01-01T00:00:00", "2020-13-01T00:00:00Z", "2020-01-01T00:00:00.Z"})
    CHECK_FALSE(parse_time(bad));
  for_all([] {
    const auto time = *rc::gen::inRange<timestamp>(0, INT64_MAX / 2);
    RC_ASSERT(parse_time(format_precise_time(time)) == time);
  });
}

TEST_CASE("a network contains the addresses under its prefix") {
  CHECK(ip_range::parse("192.0.2.128/25").value().contains("192.0.2.200"));
  CHECK_FALSE(ip_range::parse("192.0.2.128/25").value().contains("192.0.2.1"));
  CHECK_FALSE(ip_range::parse("0.0.0.0/0").value().contains("::1"));
  CHECK(ip_range::parse("2001:db8::/32").value().contains("2001:db8::7"));
  for (const auto* bad : {"192.0.2.0/33", "192.0.2.0/", "host", "192.0.2"}) CHECK_FALSE(ip_range::parse(bad));
}

TEST_CASE("a field's refusal gives its path") {
  const auto document = parse_json(R"({"a":[{"b":null},{"b":"x"}]})").value();
  const auto items = field(document, "")["a"].items();
  CHECK(items[0]["b"].number(7) == 7);
  CHECK(
      try_parse([&] { return items[1]["b"].number(7); }).error().message.starts_with("a[1].b: must be a whole number"));
}
