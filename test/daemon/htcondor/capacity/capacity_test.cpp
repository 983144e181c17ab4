#include "daemon/htcondor/capacity/capacity.hpp"

#include <catch2/generators/catch_generators.hpp>

#include "daemon/htcondor/capacity/object.hpp"
#include "support/property.hpp"

using namespace interlink;
using k8s::quantity;

TEST_CASE("the ping leaves out what is unknown, and sends taints even when there are none") {
  CHECK(capacity::ping_json({}) == R"({"status":"ok"})");
  CHECK(capacity::ping_json({.taints = std::vector<config::taint>()}) == R"({"status":"ok","taints":[]})");
  const std::string full =
      R"({"status":"ok","resources":{"cpu":"24","memory":"96000Mi","pods":"9","accelerators":)"
      R"([{"resourceType":"xilinx.com/fpga","available":"1"}]},)"
      R"("taints":[{"key":"a","effect":"NoSchedule"},{"key":"b","value":"c","effect":"NoExecute"}]})";
  CHECK(capacity::ping_json(capacity::read_report(full).value()) == full);
}

TEST_CASE("a script's numbers become the strings that interLink reads") {
  CHECK(
      capacity::ping_json(*capacity::read_report(R"({"resources":{"cpu":1.5,"memory":2048,"pods":3.0},"other":1})")) ==
      R"({"status":"ok","resources":{"cpu":"1500m","memory":"2048","pods":"3"}})");
}

TEST_CASE("a script may offer disk, which is sent in bytes") {
  const auto report = capacity::read_report(
      R"({"resources":{"accelerators":[{"resourceType":"ephemeral-storage","available":"1.5Gi"}]}})");
  CHECK(report.value().resources.accelerators == string_map{{"ephemeral-storage", "1610612736"}});
}

TEST_CASE("more disk than 63 bits can count does not wrap round") {
  capacity::snapshot pool;
  pool.free.amounts.disk_kib = INT64_MAX / 2;
  CHECK(capacity::pool_figures(pool, {}).accelerators.at("ephemeral-storage") == cat(INT64_MAX / 1024 * 1024));
}

TEST_CASE("a script's wrong output is refused by field") {
  const auto [output, start] = GENERATE(table<std::string, std::string>({
      {"", "not valid JSON"},
      {"{} {}", "not valid JSON"},
      {"null", "the document"},
      {R"({"status":1})", "status"},
      {R"({"resources":{"cpu":"many"}})", "resources.cpu"},
      {R"({"resources":{"memory":-1}})", "resources.memory"},
      {R"({"resources":{"pods":"1.5"}})", "resources.pods"},
      {R"({"resources":{"accelerators":[{"resourceType":"cpu","available":"1"}]}})", "resources.accelerators[0].res"},
      {R"({"resources":{"accelerators":[{"resourceType":"a.com/b"}]}})", "resources.accelerators[0].available"},
      {R"({"taints":[{"key":"a","effect":"Never"}]})", "taints[0]: the effect"},
  }));
  CHECK(capacity::read_report(output).error().message.substr(0, start.size()) == start);
}

TEST_CASE("quotas cap each figure, and make none up for a silent source") {
  const config::quota_settings quota{quantity::parse("2500m"), quantity::parse("1G"), quantity::of(5), quantity::of(1)};
  CHECK(capacity::within_quota({"64", "2Gi", "64", {{"amd.com/gpu", "4"}, {"rdma/hca", "4"}}}, quota) ==
        capacity::figures{"2500m", "1000000000", "5", {{"amd.com/gpu", "1"}, {"rdma/hca", "4"}}});
  CHECK(capacity::within_quota({"2", "0.5Gi"}, quota) == capacity::figures{"2", "0.5Gi", "5"});
  CHECK(capacity::within_quota({}, quota) == capacity::figures{});
}

TEST_CASE("accelerators that have left the pool read as zero, unless the source is silent") {
  string_map reported;
  const auto pinged = [&](capacity::figures given) {
    capacity::zero_vanished(given, reported);
    return given.accelerators;
  };
  CHECK(pinged({"1", "", "", {{"amd.com/gpu", "4"}}}) == string_map{{"amd.com/gpu", "4"}});
  CHECK(pinged({}).empty());
  CHECK(pinged({"1"}) == string_map{{"amd.com/gpu", "0"}});
  CHECK(pinged({"1", "", "", {{"amd.com/gpu", "2"}}}) == string_map{{"amd.com/gpu", "2"}});
}

TEST_CASE("a script's figure comes out as the lesser of itself and its quota") {
  for_all([](std::uint32_t given, std::uint32_t maximum) {
    const auto cpu = cat(given, *rc::gen::element<std::string>("", "m", "k"));
    const auto quota = quantity::parse(cat(maximum, *rc::gen::element<std::string>("", "m")));
    const auto report = capacity::read_report(cat(R"({"resources":{"cpu":")", cpu, "\"}}"));
    RC_ASSERT(quantity::parse(capacity::within_quota(report->resources, {.cpu = quota}).cpu) ==
              std::min(quantity::parse(cpu), quota));
  });
}

TEST_CASE("the Node has defaults where nothing is known, within the quotas") {
  config::settings config;
  config.capacity.quota.pods = quantity::of(7);
  config.node.labels = {{"site", "a"}};
  const auto object = parse_json(capacity::node_object(config, {}, "10.0.0.1", {})).value();
  CHECK(to_text(object.at_pointer("/status/capacity")) == R"({"cpu":"10000","memory":"4Ti","pods":"7"})");
  CHECK(object.at_pointer("/status/allocatable") == object.at_pointer("/status/capacity"));
  CHECK(object.at_pointer("/metadata/labels/site") == "a");
}

TEST_CASE("a condition's transition time moves only when its status does") {
  capacity::condition disk{.type = "DiskPressure"};
  disk.update({false, "A", "a"}, 1);
  disk.update({false, "A", "b"}, 2);
  CHECK((disk.transition == 1 && disk.heartbeat == 2 && disk.last.message == "b"));
  disk.update({true, "B", "c"}, 3);
  CHECK(disk.transition == 3);
}

TEST_CASE("pressure is judged from what is left") {
  constexpr std::uint64_t gibibyte = 1 << 30;
  CHECK(capacity::memory_pressure("MemFree: 1 kB\nMemAvailable:   204800 kB\n").holds == false);
  CHECK(capacity::memory_pressure("MemAvailable: 51200 kB").holds == true);
  CHECK(!capacity::memory_pressure("").holds);
  CHECK(capacity::disk_pressure(capacity::disk_space{1000 * gibibyte, 20 * gibibyte}).holds == false);
  CHECK(capacity::disk_pressure(capacity::disk_space{gibibyte, gibibyte / 2}).holds == false);
  CHECK(capacity::disk_pressure(capacity::disk_space{20 * gibibyte, gibibyte / 2}).holds == true);
  CHECK(capacity::disk_pressure(capacity::disk_space{gibibyte, gibibyte, 1000, 20}).holds == true);
  CHECK(capacity::out_of_disk(capacity::disk_space{20 * gibibyte, gibibyte / 2}).holds == false);
  CHECK(capacity::out_of_disk(capacity::disk_space{gibibyte, 4096}).holds == true);
  CHECK(capacity::out_of_disk(capacity::disk_space{gibibyte, gibibyte, 1000, 0}).holds == true);
  CHECK(!capacity::out_of_disk(fail("gone")).holds);
}

TEST_CASE("the Node's address is one that others can reach, if there is one") {
  CHECK(capacity::internal_address({.node = {.internal_ip = "10.0.0.1"}}, {"10.0.0.2"}) == "10.0.0.1");
  CHECK(capacity::internal_address({.address = "10.0.0.3"}, {"10.0.0.2"}) == "10.0.0.3");
  CHECK(capacity::internal_address({.address = "0.0.0.0"}, {"::1", "127.0.0.1", "10.0.0.2"}) == "10.0.0.2");
  CHECK(capacity::internal_address({}, {"::1"}) == "127.0.0.1");
}

TEST_CASE("each figure that an outage sets to zero is sent again after it") {
  const capacity::figures counted{.cpu = "8", .memory = "1Gi", .pods = "8"};
  const capacity::figures without_pods{.cpu = "8"};
  capacity::outage_capacity room;
  CHECK(room.withdraw(counted) == capacity::figures{.pods = "0"});
  CHECK(room.is_withdrawn());
  CHECK(room.restore(counted) == counted);
  CHECK_FALSE(room.is_withdrawn());

  CHECK(room.withdraw(without_pods) == capacity::figures{.cpu = "0"});
  CHECK(room.restore(without_pods) == without_pods);

  CHECK(room.withdraw({}) == capacity::figures{.pods = "0"});
  CHECK(room.restore(without_pods).pods == "10000");
}
