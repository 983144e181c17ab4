#include "daemon/planner/pod_spec.hpp"
#include "common/k8s/image_name.hpp"
#include "common/k8s/quantity.hpp"
#include "daemon/planner/expand.hpp"
#include "support/property.hpp"

using namespace interlink;
using k8s::quantity;

TEST_CASE("quantities follow Kubernetes' grammar") {
  const std::map<std::string, std::int64_t> thousandths{
      {"1", 1000},       {"+.5", 500},        {"2.", 2000},
      {"100m", 100},     {"1500u", 2},        {"1n", 1},
      {"1k", 1'000'000}, {"1Ki", 1'024'000},  {"1.5Mi", 1'572'864'000},
      {"12e-2", 120},    {"1E+3", 1'000'000}, {"1e-900", 1},
      {"-0", 0},         {"007", 7000}};
  for (const auto& [text, amount] : thousandths) {
    INFO(text);
    CHECK(quantity::parse(text).value().thousandths() == amount);
  }
  CHECK(quantity::parse("1E").value().ceil() == 1'000'000'000'000'000'000);
  CHECK(quantity::parse("99Ei").value().ceil() == INT64_MAX);
  for (const auto* bad :
       {"", ".", "m", "1K", "1ki", "1 ", " 1", "1.2.3", "-1", "1e", "1e1.5", "1e+-2", "1Mii", "0x10", "1,5"}) {
    INFO(bad);
    CHECK_FALSE(quantity::parse(bad));
  }
}

TEST_CASE("a sum of quantities is rounded once, however they are spelled") {
  for_all([](const std::vector<std::uint32_t>& parts) {
    quantity sum;
    std::int64_t thousandths = 0;
    for (const auto part : parts) {
      RC_ASSERT(quantity::parse(cat(part, "m")) == quantity::parse(cat(part, "e-3")));
      RC_ASSERT(quantity::parse(cat(part, "Mi")) == quantity::parse(cat(part * 1024L, "Ki")));
      sum = sum + quantity::parse(cat(part, "m")).value();
      thousandths += part;
    }
    RC_ASSERT(sum.ceil() == (thousandths + 999) / 1000);
  });
}

TEST_CASE("variables are expanded as the kubelet does") {
  const string_map values{{"A", "x"}, {"B", "$(A)"}, {"E", ""}};
  const k8s::lookup value_of = [&](std::string_view name) -> std::optional<std::string_view> {
    return values.contains(name) ? std::optional<std::string_view>(values.find(name)->second) : std::nullopt;
  };
  const string_map expected{{"$(A)$(E)$(B)", "x$(A)"},
                            {"$(NO) $()", "$(NO) $()"},
                            {"$$(A) $$$(A)", "$(A) $x"},
                            {"echo $$", "echo $"},
                            {"$A ${A} $(A $$ $", "$A ${A} $(A $ $"},
                            {"$(N$(A))", "$(N$(A))"}};
  for (const auto& [text, expanded] : expected) CHECK(k8s::expand(text, value_of) == expanded);
  CHECK_FALSE(k8s::expand("$(B)$(B)", value_of, 7));
  for_all([&] {
    const auto text = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("$()AB ")));
    RC_ASSERT(k8s::expand(replace_all(text, "$", "$$"), value_of) == text);
  });
}

TEST_CASE("no contained path leaves its directory") {
  CHECK(k8s::contained_path("./a//b..c/") == "a/b..c");
  for_all([] {
    const auto path = k8s::contained_path(*rc::gen::container<std::string>(rc::gen::elementOf(std::string("../a"))));
    if (path) RC_ASSERT(!path->starts_with('/') && !cat("/", *path, "/").contains("/../"));
  });
}

TEST_CASE("what interLink leaves unresolved is taken from the pod") {
  const auto document = parse_json(R"({"metadata":{"uid":"u","name":"n","labels":{"a.b/c":"d"}},"spec":{"containers":[
      {"name":"c","image":"i","resources":{"limits":{"memory":"1.5Gi"},"requests":{"cpu":0.25}},"env":[
       {"name":"LABEL","valueFrom":{"fieldRef":{"fieldPath":"metadata.labels['a.b/c']"}}},
       {"name":"MEMORY","valueFrom":{"resourceFieldRef":{"resource":"limits.memory","divisor":"1Mi"}}},
       {"name":"CPU","valueFrom":{"resourceFieldRef":{"resource":"limits.cpu","divisor":"1m"}}}]}]}})")
                            .value();
  const auto pod = k8s::read_pod(field(document, ""));
  CHECK(pod.containers.at(0).env == string_map{{"LABEL", "d"}, {"MEMORY", "1536"}, {"CPU", "250"}});
  CHECK(pod.restart == k8s::restart_policy::always);
}

TEST_CASE("image names get Docker's defaults, and a digest overrules the tag") {
  const auto digest = "sha256:" + std::string(64, 'a');
  const string_map expected{{"nginx", "docker.io/library/nginx:latest"},
                            {"index.docker.io/team/app:v1.2", "docker.io/team/app:v1.2"},
                            {"localhost/a", "localhost/a:latest"},
                            {"Reg.example:5000/a/b:1@" + digest, "reg.example:5000/a/b@" + digest}};
  for (const auto& [name, full] : expected) CHECK(k8s::image_name::parse(name).value().text() == full);
  for (const auto* bad : {"", "Nginx", "a//b", "a/../b", "a:", "a:b?c", "a@sha256:12", "r.example#/a", "a b"})
    CHECK_FALSE(k8s::image_name::parse(bad));
  CHECK(k8s::login_scope("https://index.docker.io/v1/") == "docker.io");

  for_all([] {
    const auto text = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("aab1./:-_? ")));
    const auto name = k8s::image_name::parse(text.substr(0, 9));
    if (name) RC_ASSERT(k8s::image_name::parse(name->text()) == name && is_word(name->text(), "./:-_"));
  });
}
