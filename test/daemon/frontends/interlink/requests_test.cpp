#include "daemon/frontends/interlink/requests.hpp"

#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

TEST_CASE("only a pod's own UID is taken from a status request") {
  CHECK(
      api::read_status_uids(
          R"([{"uid":"x","spec":{"uid":"x"},"metadata":{"ownerReferences":[{"uid":"x"}],"a":{"uid":"x"},"\u0075id":"\u0061b","name":"uid"}},
                                  {"metadata":{"uid":"c"}}])")
          .value() == strings{"ab", "c"});
  for (const auto* ping : {"", "[]", " null "}) CHECK(api::read_status_uids(ping).value().empty());
  for (const auto* bad : {"{}", "1", "[[]]", "[null]", "[{}]", R"([{"metadata":{"uid":["x"]}}])",
                          R"([{"metadata":[{"uid":"x"}]}])", "[]]"}) {
    INFO(bad);
    CHECK_FALSE(api::read_status_uids(bad));
  }
}

TEST_CASE("the status scan agrees with a full parse of a request with a changed byte") {
  const auto captured = source_file("test/e2e/captured/status-hello.json");
  for_all(
      [&] {
        auto body = captured;
        body[*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, body.size()))] =
            *rc::gen::elementOf(std::string("\"\\{}[]:,0eu \n\x01\xc3"));
        const auto expected = parse_json(body).and_then([](const json::value& list) {
          return try_parse([&] { return strings{field(list, "").items().at(0)["metadata"]["uid"].required_text()}; });
        });
        RC_ASSERT(api::read_status_uids(body).value_or(strings{}) == expected.value_or(strings{}));
      },
      1000);
}

TEST_CASE("interLink's log request is understood") {
  const auto request =
      api::read_log_request(source_file("test/e2e/captured/getLogs-hello.json"), 100 * one_second).value();
  CHECK((request.container == "main" && request.follow && request.options.tail == 0 &&
         request.options.since == 90 * one_second));
  CHECK(api::read_log_request(R"({"PodUID":"u","ContainerName":"c","Opts":{"SinceTime":"noon"}})", 0)
            .error()
            .message.contains("SinceTime"));
}
