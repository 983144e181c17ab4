#include "daemon/frontends/kubelet/server/pod_list.hpp"

#include "common/http_client/url.hpp"
#include "support/fake_api_server.hpp"
#include "support/property.hpp"

using namespace interlink;

TEST_CASE("/pods joins the API server's pages, and is no whole JSON if one of them fails") {
  fake_api_server server;
  k8s_client::client api(server, 1);
  const auto read_whole = [&api] {
    auto reply = io::run(kubelet::stream_pod_list(&api, "pool")).value();
    while (const auto chunk = io::run(reply.more())) reply.body += *chunk;
    return parse_json(reply.body);
  };
  const auto page = [](std::string_view next) {
    const auto text = cat(R"({"metadata":{"resourceVersion":"1","continue":")", next, R"("},"items":[{},{}]})");
    return fake_api_server::ok(parse_json(text).value());
  };
  const auto first =
      cat("/api/v1/pods?fieldSelector=", http_client::escape("spec.nodeName=pool"), "&limit=200&continue=");
  CHECK(io::run(kubelet::stream_pod_list(&api, "pool")).error().kind == fault::unavailable);
  server.always("GET", first, page("second"));
  CHECK_FALSE(read_whole());
  server.always("GET", first + "second", page(""));
  CHECK(read_whole().value().at("items").as_array().size() == 4);
}
