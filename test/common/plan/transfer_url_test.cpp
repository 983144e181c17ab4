#include "common/plan/transfer_url.hpp"

#include "support/property.hpp"

using namespace interlink;
using config::transfer_url;

namespace {

bool is_allowed(std::string_view url, std::string_view prefix) {
  const auto parsed = transfer_url::parse(url);
  return parsed && parsed->lies_below(transfer_url::parse(prefix).value());
}

}  // namespace

TEST_CASE("a URL is compared with a prefix in its normal form, segment by segment") {
  for (const auto* url : {"https://h/data/a", "HTTPS://H:443/data/./b/../a", "https://me:pw@h/d%61ta/a?x=/../y"}) {
    INFO(url);
    CHECK((is_allowed(url, "https://h/data") && is_allowed(url, "https://h/data/")));
  }
  for (const auto* url :
       {"https://h/data2/a", "https://h/data/../a", "https://h/data/%2e%2E/a", "https://h/data/..%2fa",
        "https://h/data/..\\a", "https://h.evil/data/a", "https://h@evil/data/a", "http://h/data/a",
        "https://h:444/data/a", "token+https://h/data/a", "https://h//data/a", "/data/a"}) {
    INFO(url);
    CHECK_FALSE(is_allowed(url, "https://h/data"));
  }
  CHECK(is_allowed("file:///../data/a", "file:///data"));
  CHECK(is_allowed("osdf:///any/thing", "osdf:///"));
}

TEST_CASE("a signature stays as it is, and is not shown") {
  const auto url = transfer_url::parse("https://me:pw@h/a b?sig=x%2By&until=1").value();
  CHECK(url.text() == "https://me:pw@h/a%20b?sig=x%2By&until=1");
  CHECK(url.redacted() == "https://h/a%20b");
  CHECK(url.base_name() == "a b");
  CHECK(config::without_signatures(cat("404 ( URL = ", url.text(), " ), file:///b")) ==
        "404 ( URL = https://h/a%20b ), file:///b");
}

TEST_CASE("no text gives a URL that could end a list, a string or a line, or that reads otherwise a second time") {
  const auto chunks = rc::gen::element<std::string>("a", "/", "..", ".", "%2e", "%", "?", "=", ",", ";", "$(x)", "\"",
                                                    "\\", " ", "\n", "#", "@", ":", "*", "\xc3\xa9", "'");
  for_all(
      [&] {
        const auto url =
            transfer_url::parse("https://h/" + join(*rc::gen::resize(8, rc::gen::container<strings>(chunks)), ""));
        if (!url) return;
        const auto text = url->text();
        RC_ASSERT(is_word(text, "-._~:/?@!&+=%[]"));
        RC_ASSERT(!url->redacted().contains("/../"));
        RC_ASSERT(!url->query.contains('/'));
        RC_ASSERT(transfer_url::parse(text).value().text() == text);
      },
      2000);
}
