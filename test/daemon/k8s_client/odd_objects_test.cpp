#include "daemon/k8s_client/response_parser.hpp"
#include "daemon/k8s_client/watch.hpp"
#include "support/metric_value.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

/// Notes what it is told, and cannot take the object named "odd".
k8s_client::watcher choosy_listener(strings& seen) {
  const auto take = [&seen](const field& object) {
    if (object["metadata"]["name"].text() == "odd") object.refuse("is odd");
    seen.push_back(object["metadata"]["name"].text());
  };
  return {.resource = "things",
          .on_list_begin = [&seen] { seen.emplace_back("begin"); },
          .on_list_end = [&seen](bool has_skipped) { seen.emplace_back(has_skipped ? "incomplete" : "end"); },
          .on_object = [take](const field& object, bool /*is_listed*/) { take(object); },
          .on_deletion = take};
}

json::value page_of(const strings& names, std::string_view next_page = "") {
  json::array items;
  for (const auto& name : names) items.emplace_back(json::object{{"metadata", json::object{{"name", name}}}});
  return json::object{{"metadata", json::object{{"resourceVersion", "9"}, {"continue", next_page}}}, {"items", items}};
}

}  // namespace

TEST_CASE("no depth and no managedFields keep an answer from being read") {
  for_all([](const std::string& bytes) {
    const auto depth = *rc::gen::element<std::size_t>(1, 62, 63, 64, 65, 10000);
    const auto text = json_string(bytes + R"("managedFields":[{\)");
    const auto nested = cat(std::string(depth, '['), text, std::string(depth, ']'));
    const auto* const unparsable = "[{\"fieldsV1\": {\"\xff\\ud800\": 1e99999999999}}]";
    const auto answer = k8s_client::parse_response(
        cat(R"({"deep":)", nested, R"(,"managedFields": )", unparsable, R"(,"text":)", text, "}"));

    RC_ASSERT(answer.has_value());
    RC_ASSERT(answer->at("managedFields").is_null());
    RC_ASSERT(to_text(answer->at("text")) == to_text(parse_json(text).value()));
    if (depth < max_json_depth) RC_ASSERT(to_text(answer->at("deep")) == to_text(parse_json(nested).value()));
  });
}

TEST_CASE("a label or a value may be called managedFields") {
  const std::string text = R"({"labels":{"managedFields":"x"},"list":["managedFields",{"a":1}]})";
  CHECK(to_text(k8s_client::parse_response(text).value()) == text);
}

TEST_CASE("a watch skips and counts an object that cannot be taken, and goes on") {
  const auto* const series = R"(interlink_kubernetes_unreadable_objects_total{resource="things"})";
  const auto before = metric_value(series);
  strings seen;
  const auto listener = choosy_listener(seen);
  k8s_client::watch_reader reader(listener, "0");
  for (int version = 0; const auto* name : {"a", "odd", "b", "odd"}) {
    REQUIRE(reader.feed(cat(R"({"type":"ADDED","object":{"metadata":{"name":")", name, R"(","resourceVersion":")",
                            ++version, "\"}}}\n")));
  }
  CHECK((seen == strings{"a", "b"} && reader.version() == "4"));
  CHECK(metric_value(series) == before + 2);
}

TEST_CASE("a list that has skipped an object says so") {
  strings seen;
  const auto listener = choosy_listener(seen);
  k8s_client::list_reader reader(listener);
  CHECK(reader.take(page_of({"odd", "a"}, "more")) == "");
  CHECK(reader.take(page_of({"b"})) == "9");
  CHECK(reader.take(page_of({"a"})) == "9");
  CHECK(seen == strings{"begin", "a", "b", "incomplete", "begin", "a", "end"});
}

TEST_CASE("a list goes on with a smaller page after one that was too large, and begins again when it has expired") {
  strings seen;
  const auto listener = choosy_listener(seen);
  k8s_client::list_reader reader(listener);
  REQUIRE(reader.take(page_of({"a"}, "more")));
  CHECK_FALSE(reader.take(fail("cut off", fault::unavailable)));
  CHECK(reader.query() == "limit=100&continue=more");
  CHECK_FALSE(reader.take(fail("expired", fault::conflict)));
  CHECK(reader.query() == "limit=50&continue=");
  CHECK(seen == strings{"begin", "a"});
}
