#include "daemon/planner/hardware.hpp"

#include <catch2/generators/catch_generators.hpp>

#include "daemon/planner/labels.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

/// The expressions themselves are tried on a real pool, in e2e/test_node.py.
result<plan::hardware_request> hardware_for(const string_map& limits, const string_map& annotations = {},
                                            const strings& excluded = {}) {
  config::settings config;
  config.inventory = {.excluded_nodes = excluded,
                      .interconnect_patterns = {"hca"},
                      .gpus = {{"10de:2236", {.model = "A10"}}, {"10de:20b0", {.model = "A100 SXM"}}}};
  k8s::pod pod{.id = {.annotations = annotations}, .containers = {{.where = "pod.spec.containers[0]"}}};
  for (const auto& [name, amount] : limits) pod.containers[0].limits[name] = k8s::quantity::parse(amount).value();
  return try_parse([&] { return plan::plan_hardware(pod, pod.containers[0].limits, config); });
}

}  // namespace

TEST_CASE("standard resources, huge pages and zero amounts ask for no hardware") {
  const auto request = hardware_for(
      {{"cpu", "1"}, {"memory", "1Gi"}, {"ephemeral-storage", "1Gi"}, {"hugepages-2Mi", "4Mi"}, {"a.com/b", "0"}});
  CHECK(
      (request->gpus == 0 && !request->interconnect && request->requirements.empty() && request->submit_lines.empty()));
}

TEST_CASE("GPUs and interconnect devices are requested") {
  const auto request = hardware_for({{"amd.com/gpu", "2"}, {"rdma/hca_a", "3"}});
  CHECK((request->gpus == 2 && request->interconnect && request->requirements.size() == 1));
  CHECK(request->submit_lines == strings{"request_hca_a = 3"});
}

TEST_CASE("a resource that the node cannot give is refused by name") {
  const auto [name, amount] = GENERATE(table<std::string, std::string>({{"example.com/fpga", "1"},
                                                                        {"rdma/other", "1"},
                                                                        {"rdma/hca = 1", "1"},
                                                                        {"hca", "1"},
                                                                        {"nvidia.com/gpu", "500m"},
                                                                        {"nvidia.com/gpu", "1E"}}));
  CHECK(hardware_for({{name, amount}}).error().message.starts_with("pod.spec.containers[0].resources.limits." + name));
  CHECK(hardware_for({{"amd.com/gpu", "1"}, {"nvidia.com/gpu", "1"}}).error().message.contains("only one vendor"));
}

TEST_CASE("a GPU model is looked up in the registry by whole words") {
  const auto pinned = [](const std::string& model) {
    return hardware_for({}, {{"htcondor-job.vk.io/gpu-model", model}})->requirements.at(0);
  };
  CHECK((pinned("a10").contains("10de:2236") && !pinned("a10").contains("10de:20b0")));
  CHECK((pinned("A100").contains("10de:20b0") && !pinned("A100").contains("10de:2236")));
  CHECK(!pinned("H100").contains("10de:"));
}

TEST_CASE("a pin is refused by name, or adds no syntax of its own") {
  const std::string key = GENERATE("htcondor-job.vk.io/gpu-model", "htcondor-job.vk.io/fabric");
  const auto quotes = [](const std::string& text) { return std::ranges::count(text, '"'); };
  const auto usual = quotes(hardware_for({}, {{key, "RoCE"}})->requirements.at(0));
  for_all([&] {
    const auto value =
        "roce" + *rc::gen::resize(3, rc::gen::container<std::string>(rc::gen::elementOf(std::string("a .\"$(\\\n"))));
    const auto request = hardware_for({}, {{key, value}});
    if (!request) RC_SUCCEED_IF(request.error().message.contains(key));
    const auto& expression = request.value().requirements.at(0);
    RC_ASSERT(quotes(expression) == usual && expression.find_first_of("$\\\n") == std::string::npos);
  });
}

TEST_CASE("excluded machines become requirements in which no macro is expanded") {
  CHECK(hardware_for({}, {}, {R"(^a\d$)"})->requirements == strings{R"-(!regexp("^a\d$(DOLLAR)", TARGET.Machine))-"});
}

TEST_CASE("a pattern is a glob, or else a prefix, and never picks a standard resource") {
  CHECK((plan::is_interconnect("HCA_0", {"hca"}) && !plan::is_interconnect("my_hca", {"hca"})));
  CHECK((plan::is_interconnect("ib0", {"x", "ib?"}) && !plan::is_interconnect("ib10", {"ib?"})));
  CHECK((plan::is_interconnect("ib", {"*"}) && !plan::is_interconnect("GPUs", {"*"}) &&
         !plan::is_interconnect("ib", {})));
}

TEST_CASE("a machine's vendor is not that of its on-board graphics") {
  CHECK(plan::vendor_of_machine("8086:4680,10de:20b0", "").name == "nvidia");
  CHECK(plan::vendor_of_machine("8086:4680", "AMD Instinct MI210").name == "amd");
  CHECK(plan::vendor_of_machine("8086:0bd5", "").name == "intel");
  CHECK(plan::vendor_of_machine("", "Tesla T4").name == "nvidia");
}

TEST_CASE("only a container that asks for GPUs gets the runtime's flag") {
  const auto one = k8s::quantity::of(1);
  CHECK(plan::gpu_flag({.limits = {{"nvidia.com/gpu", one}}}) == "--nv");
  CHECK(plan::gpu_flag({.requests = {{"amd.com/gpu", one}}}) == "--rocm");
  CHECK(plan::gpu_flag({.limits = {{"intel.com/gpu", one}}}) == "--bind=/dev/dri");
  CHECK(plan::gpu_flag({.limits = {{"cpu", one}, {"nvidia.com/gpu", {}}}}).empty());
}

TEST_CASE("a pod's selector and affinity narrow the architectures") {
  const auto left_by = [](const std::string& spec) {
    const auto parsed = parse_json(spec).value();
    return try_parse([&] { return join(plan::selected_architectures(field(parsed, ""), {"x86_64", "aarch64"}), " "); });
  };
  const auto with_terms = [&](std::string_view terms) {
    return left_by(cat(R"({"affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":)",
                       R"({"nodeSelectorTerms":[)", terms, "]}}}}"));
  };
  const auto term = [](std::string_view how) {
    return cat(R"({"matchExpressions":[{"key":"kubernetes.io/arch","operator":")", how, R"(","values":["amd64"]}]})");
  };
  CHECK(left_by("{}") == "x86_64 aarch64");
  CHECK(left_by(R"({"nodeSelector":{"kubernetes.io/arch":"arm64"}})") == "aarch64");
  CHECK(with_terms(term("In")) == "x86_64");
  CHECK(with_terms(term("NotIn")) == "aarch64");
  CHECK(with_terms(term("In") + "," + term("NotIn")) == "x86_64 aarch64");
  CHECK_FALSE(left_by(R"({"nodeSelector":{"kubernetes.io/arch":"s390x"}})"));
}
