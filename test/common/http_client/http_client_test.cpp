#include <map>

#include "common/http_client/client.hpp"
#include "support/property.hpp"

using namespace interlink;

TEST_CASE("redirects are resolved against the request") {
  const http_client::url base{false, "::1", 8080, "/a/b?c=/d"};
  const std::map<std::string, http_client::url> expected{{"/x y", {false, "::1", 8080, "/x%20y"}},
                                                         {"x", {false, "::1", 8080, "/a/x"}},
                                                         {"../../x/./y?../z", {false, "::1", 8080, "/x/y?../z"}},
                                                         {"?q", {false, "::1", 8080, "/a/b?q"}},
                                                         {"HTTPS://[::1]", {true, "::1", 443, "/"}},
                                                         {"http://h/a%2Fb?s=%2B", {false, "h", 80, "/a%2Fb?s=%2B"}},
                                                         {"//other:81?q", {false, "other", 81, "/?q"}},
                                                         {"..", {false, "::1", 8080, "/"}}};
  for (const auto& [location, next] : expected) {
    INFO(location << " gives " << http_client::follow(base, location).value_or(http_client::url{}).target);
    CHECK(http_client::follow(base, location) == next);
  }
  for (const auto* bad : {"ftp://h/", "http://h:x/", "http:///"}) CHECK_FALSE(http_client::follow(base, bad));
}

TEST_CASE("no redirect can add a line or a word to a request") {
  for_all([](const std::string& location) {
    const auto next = http_client::follow({.host = "h", .port = 80, .target = "/"}, location);
    const auto sent = next ? next->host + next->target : "";
    RC_ASSERT(!has_control_characters(sent) && !sent.contains(' '));
  });
}

TEST_CASE("the proxy variables are read as curl and Go read them") {
  std::map<std::string, std::string> variables{{"HTTPS_PROXY", "proxy:3128"},
                                               {"no_proxy", ".site.example, 192.0.2.0/24"}};
  const auto proxy = [&](std::string_view url) {
    return http_client::proxy_for(http_client::parse_url(url).value(),
                                  [&](const char* name) { return variables[name]; });
  };
  CHECK(proxy("https://notsite.example/") == "http://proxy:3128");
  for (const auto* direct : {"https://reg.site.example", "https://192.0.2.7", "https://localhost:5000", "http://plain"})
    CHECK(proxy(direct).empty());
  CHECK(http_client::user_info("http://u:p%40@proxy") == "u:p@");
}
