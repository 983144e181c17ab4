#include "daemon/htcondor/capacity/survey.hpp"

#include "daemon/htcondor/capacity/capacity.hpp"
#include "daemon/htcondor/capacity/inventory.hpp"
#include "support/property.hpp"

using namespace interlink;
using plan::resources;

namespace {

capacity::snapshot surveyed(const strings& ads, const config::inventory_settings& rules = {},
                            const strings& adapters = {}) {
  const capacity::own_claims ours{
      .has_job = [](std::string_view job) { return job.starts_with("ours#"); },
      .is_submitter = [](std::string_view schedd, std::string_view user) { return schedd == "ours" && user == "us"; }};
  capacity::survey slots(rules, adapters, ours);
  for (const auto& text : ads) slots.add(condor::ad(parse_json(cat("{", text, "}")).value().as_object()));
  return slots.take();
}

json::value inventory_of(const capacity::snapshot& pool, std::size_t step = 1) {
  capacity::inventory_writer writer(pool);
  while (writer.advance(step)) {
  }
  return parse_json(writer.finish("")).value();
}

/// A partitionable slot of 16 CPUs with a job of ours and one of another's, and four static slots.
strings mixed_pool() {
  return {
      R"("Machine":"big","State":"Unclaimed","Cpus":6,"Memory":6000,"Disk":2048,"GPUs":0,"TotalSlotCpus":16.0,
         "TotalSlotMemory":16000,"TotalSlotDisk":4096.0,"TotalSlotGPUs":2)",
      R"("Machine":"big","State":"Claimed","DynamicSlot":true,"Cpus":8,"Memory":8000,"Disk":1024,"GPUs":1,
         "GlobalJobId":"ours#1.0")",
      R"("Machine":"big","State":"Claimed","DynamicSlot":true,"Cpus":2,"Memory":2000,"GPUs":1,"GlobalJobId":"x#1.0")",
      R"("Machine":"big","State":"Unclaimed","BackfillSlot":true,"Cpus":16,"Memory":16000)",
      R"("Machine":"old","State":"Unclaimed","Cpus":1,"Memory":32000)",
      R"("Machine":"old","State":"Owner","Cpus":1,"Memory":1000)",
      R"("Machine":"old","State":"Drained","Cpus":1,"Memory":1000)",
      R"("Machine":"old","State":"Unclaimed","Draining":true,"Cpus":1,"Memory":1000)"};
}

}  // namespace

TEST_CASE("available capacity is the open slots and what our own jobs hold; total is what is installed") {
  const auto pool = surveyed(mixed_pool());
  CHECK(pool.free.amounts == resources{7, 38000, 2048, 0});
  CHECK(capacity::pool_figures(pool, {}) ==
        capacity::figures{"15", "46000Mi", "15", {{"ephemeral-storage", "3145728"}, {"nvidia.com/gpu", "1"}}});
  CHECK(capacity::pool_figures(pool, {.mode = config::capacity_mode::total}) ==
        capacity::figures{"20", "51000Mi", "20", {{"ephemeral-storage", "4194304"}, {"nvidia.com/gpu", "2"}}});
}

TEST_CASE("a mode in the config overrides the frontend's default") {
  using enum config::capacity_mode;
  const auto pool = surveyed(mixed_pool());
  CHECK(capacity::pool_figures(pool, {}, total).cpu == "20");
  CHECK(capacity::pool_figures(pool, {.mode = available}, total).cpu == "15");
}

TEST_CASE("an idle claim of our submitter is available to us, and no other claim is") {
  const auto claim = [](int cpus, std::string_view activity, std::string_view schedd, std::string_view user) {
    return cat(R"("Machine":"a","DynamicSlot":true,"State":"Claimed","Memory":100,"Cpus":)", cpus, R"(,"Activity":")",
               activity, R"(","RemoteScheddName":")", schedd, R"(","RemoteOwner":")", user, "\"");
  };
  const auto pool = surveyed({R"("Machine":"a","State":"Unclaimed","TotalSlotCpus":30,"TotalSlotMemory":400)",
                              claim(2, "Idle", "ours", "us"), claim(4, "Busy", "ours", "us"),
                              claim(8, "Idle", "other", "us"), claim(16, "Idle", "ours", "them")});
  CHECK(capacity::pool_figures(pool, {}).cpu == "2");
  CHECK(pool.free.amounts.cpus == 0);
  CHECK(explain_wait(pool, {2, 100}).starts_with("a slot of its size is free"));
  CHECK(explain_wait(pool, {3, 100}).ends_with("have kept are too small (Job.KeepClaimSeconds)"));
}

TEST_CASE("a waiting job is told that no machine meets its requirements, but only if that is known") {
  const auto pool = surveyed(mixed_pool());
  capacity::largest_slots matching;
  CHECK(explain_wait(pool, {2, 1}, &matching) == "no machine meets its requirements, busy or not");
  matching.add({1, 32000});
  CHECK(explain_wait(pool, {2, 1}, &matching) == "no machine that meets its requirements has 2 CPUs and 1Mi of memory");
  CHECK(explain_wait(pool, {1, 1}, &matching) == explain_wait(pool, {1, 1}));
}

TEST_CASE("a full pool reads as the minimum, and its GPUs as zero") {
  const auto pool = surveyed({R"("Machine":"a","State":"Claimed","Cpus":4,"Memory":4000,"GPUs":1)"});
  CHECK(capacity::pool_figures(pool, {}) ==
        capacity::figures{"1", "1024Mi", "1", {{"ephemeral-storage", "0"}, {"nvidia.com/gpu", "0"}}});
  CHECK(capacity::pool_figures(surveyed({}), {.minimum_cpu = *k8s::quantity::parse("2500m")}) ==
        capacity::figures{"2500m", "1024Mi", "3", {{"ephemeral-storage", "0"}}});
}

TEST_CASE("an excluded machine is not counted, but a job of ours that is still there is") {
  const auto pool = surveyed(mixed_pool(), {.excluded_nodes = {"^x", "ig$"}});
  CHECK((pool.machines.size() == 1 && pool.total.amounts.cpus == 4 && pool.held.amounts.cpus == 8));
}

TEST_CASE("the listed slots depend neither on jobs nor on exclusions") {
  CHECK(surveyed(mixed_pool()).listed_slots == 5);
  CHECK(surveyed(mixed_pool(), {.excluded_nodes = {"."}}).listed_slots == 5);
}

TEST_CASE("a waiting job is told what the pool lacks") {
  const auto pool = surveyed(mixed_pool());
  CHECK(explain_wait(pool, {4096, 1}) == "no machine has 4096 CPUs; the largest slot has 16");
  CHECK(explain_wait(pool, {1, 64000}) == "no machine has 64000Mi of memory; the largest slot has 32000Mi");
  CHECK(explain_wait(pool, {1, 1, 8192}) == "no machine has 8Mi of disk; the largest slot has 4Mi");
  CHECK(explain_wait(pool, {1, 1, 0, 3}) == "no machine has 3 GPUs; the largest slot has 2");
  CHECK(explain_wait(pool, {2, 20000}) == "no machine has 2 CPUs and 20000Mi of memory together");
  CHECK(explain_wait(pool, {1, 1, 0, 1}) == "the machines that have 1 CPU, 1Mi of memory and 1 GPU are busy");
  CHECK(explain_wait(pool, {6, 6000}).starts_with("a slot of its size is free"));
  CHECK(explain_wait(surveyed({}), {1, 1}) == "the pool has no machines");
  CHECK(explain_wait(surveyed(mixed_pool(), {.excluded_nodes = {"."}}), {1, 1}).contains("Inventory.Exclude.Nodes"));
}

TEST_CASE("the inventory joins the registry, HTCondor's GPU properties and the storage rules") {
  const config::inventory_settings rules{.cluster_storage = {"nvme", "hdd"},
                                         .excluded_storage = {{"^a$", {"hdd"}}},
                                         .interconnect_patterns = {"hca"},
                                         .gpus = {{"10de:20b0", {"nvidia", "A100", "SXM4", 0}}}};
  const auto inventory = inventory_of(surveyed(
      {R"("Machine":"b","State":"Owner","GPUs":1,"GPUs_DeviceName":"AMD MI210","InterlinkStorageClasses":"hdd")",
       R"("Machine":"a","State":"Unclaimed","Cpus":2,"Memory":3,"Disk":4096,"GPUs":2,"GPUs_GlobalMemoryMb":40000,
          "InterlinkGPUDevices":"8086:4680,10de:20b0,10de:20b0,10de:ffff","InterlinkStorageClasses":"hdd,nvme,ssd",
          "InterlinkFabric":"roce","InterlinkHCAFamilies":"bnxt_re,mlx5","HCA":1,"TotalSlotHCA":4)"},
      rules, {"hca"}));
  CHECK(inventory.at("nodes").at(0) == parse_json(R"({"name":"a","cpu":{"total":2,"free":2},
    "memoryMiB":{"total":3,"free":3},"diskMiB":{"total":4,"free":4},"gpu":{"total":2,"free":2},
    "gpuModels":[{"vendor":"nvidia","model":"A100","interface":"SXM4","memoryMiB":40000},
                 {"vendor":"nvidia","model":"10de:ffff","memoryMiB":40000}],"storageClasses":["nvme"],
    "interconnect":{"fabric":"roce","families":["bnxt_re","mlx5"],"resources":{"rdma/hca":{"total":4,"free":1}}}})"));
  CHECK(to_text(inventory.at("nodes").at(1).at("gpuModels")) == R"([{"vendor":"amd","model":"AMD MI210"}])");
  CHECK(inventory.at("cluster") == parse_json(R"({"nodes":2,"cpu":{"total":2,"free":2},"memoryMiB":{"total":3,"free":3},
    "diskMiB":{"total":4,"free":4},"gpu":{"total":3,"free":2},"storageClasses":["hdd","nvme"],"accelerators":{
    "amd.com/gpu":{"total":1,"free":0},"nvidia.com/gpu":{"total":2,"free":2},"rdma/hca":{"total":4,"free":1}}})"));
}

TEST_CASE("a survey learns which machine resources are adapters, and the next asks for them") {
  const config::inventory_settings rules{.interconnect_patterns = {"*"}};
  capacity::survey first(rules, {}, {});
  first.add(condor::ad({{"Machine", "a"}, {"MachineResources", "Cpus Memory Disk Swap GPUs HCA"}}));
  CHECK(first.adapters_seen() == std::set<std::string>{"hca"});
  CHECK(capacity::survey(rules, {"hca"}, {}).attributes().back() == "TotalSlothca");
}

TEST_CASE("lines of text give the installed totals, and claim nothing about what is free") {
  capacity::survey slots({.excluded_nodes = {"^c"}}, {}, {});
  for (const auto* line :
       {"a false 16 16000 2048", "a true 8 8000 1024", "b false 1 10 undefined", "c false 1 1 1", ""}) {
    CHECK(slots.add_line(line));
  }
  CHECK(!slots.add_line("Error: communication error with the"));
  const auto pool = slots.take();
  CHECK(capacity::pool_figures(pool, {}) ==
        capacity::figures{"17", "16010Mi", "17", {{"ephemeral-storage", "2097152"}}});
  CHECK(to_text(inventory_of(pool).at("nodes").at(1).at("cpu")) == R"({"total":1})");
  CHECK(explain_wait(pool, {1, 1, 0, 1}).empty());
  CHECK(pool.listed_slots == 3);
}

TEST_CASE("a machine whose name is not UTF-8 leaves the inventory valid") {
  capacity::survey slots({}, {}, {});
  REQUIRE(slots.add_line("a\xff false 1 1 1"));
  CHECK(inventory_of(slots.take()).at("nodes").at(0).at("name") == "a?");
}

TEST_CASE("the largest slots fit whatever one of the slots fits") {
  for_all([] {
    const auto amount = rc::gen::resize(100, rc::gen::inRange<std::int64_t>(0, 6));
    const auto size = rc::gen::construct<resources>(amount, amount, amount, amount);
    const auto needs = *size;
    capacity::largest_slots largest;
    bool fits = false;
    for (const auto& slot : *rc::gen::container<std::vector<resources>>(size)) {
      largest.add(slot);
      fits = fits || (slot.cpus >= needs.cpus && slot.memory_mib >= needs.memory_mib &&
                      slot.disk_kib >= needs.disk_kib && slot.gpus >= needs.gpus);
    }
    RC_ASSERT(largest.fit(needs) == fits);
  });
  capacity::largest_slots many;
  for (int step = 0; step <= 1000; ++step) many.add({step, 1000 - step});
  for (int step = 0; step <= 1000; step += 50) CHECK(many.fit({step, 1000 - step}));
}

TEST_CASE("ads of any content give a valid inventory whose machines add up to the totals") {
  const auto names = capacity::survey({.interconnect_patterns = {"hca"}}, {"hca"}, {}).attributes();
  const strings values{"1",          "-5",    "9223372036854775807", "1e300",   "true",      "null", "[]",
                       R"("a\"\n")", "\"b\"", "\"Unclaimed\"",       "\"hca\"", "\"10de:,\""};
  for_all([&] {
    const auto member =
        rc::gen::apply([](const std::string& name, const std::string& value) { return cat("\"", name, "\":", value); },
                       rc::gen::elementOf(names), rc::gen::elementOf(values));
    const auto ad =
        rc::gen::map(rc::gen::container<strings>(member), [](const strings& all) { return join(all, ","); });
    const auto pool = surveyed(*rc::gen::container<strings>(5, ad), {.interconnect_patterns = {"hca"}}, {"hca"});
    const auto inventory = inventory_of(pool, *rc::gen::inRange<std::size_t>(1, 4));
    std::int64_t cpus = 0;
    for (const auto& execute_node : inventory.at("nodes").as_array())
      cpus += execute_node.at("cpu").at("total").as_int64();
    RC_ASSERT(cpus == inventory.at("cluster").at("cpu").at("total").as_int64());
    RC_ASSERT(capacity::read_report(capacity::ping_json({.resources = capacity::pool_figures(pool, {})})).has_value());
  });
}
