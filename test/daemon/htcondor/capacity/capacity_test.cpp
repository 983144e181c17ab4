#include "daemon/htcondor/capacity/capacity.hpp"

#include <catch2/generators/catch_generators.hpp>

#include "daemon/htcondor/capacity/object.hpp"
#include "support/property.hpp"

using namespace interlink;
using kube::quantity;

TEST_CASE("the ping leaves out what is unknown, and sends taints even when there are none") {
  CHECK(node::ping_json({}) == R"({"status":"ok"})");
  CHECK(node::ping_json({.taints = std::vector<config::taint>()}) == R"({"status":"ok","taints":[]})");
  const std::string full =
      R"({"status":"ok","resources":{"cpu":"24","memory":"96000Mi","pods":"9","accelerators":)"
      R"([{"resourceType":"xilinx.com/fpga","available":"1"}]},)"
      R"("taints":[{"key":"a","effect":"NoSchedule"},{"key":"b","value":"c","effect":"NoExecute"}]})";
  CHECK(node::ping_json(node::read_report(full).value()) == full);
}

TEST_CASE("a script's numbers become the strings that interLink reads") {
  CHECK(node::ping_json(*node::read_report(R"({"resources":{"cpu":1.5,"memory":2048,"pods":3.0},"other":1})")) ==
        R"({"status":"ok","resources":{"cpu":"1500m","memory":"2048","pods":"3"}})");
}

TEST_CASE("a script may offer disk, which is sent in bytes") {
  const auto report =
      node::read_report(R"({"resources":{"accelerators":[{"resourceType":"ephemeral-storage","available":"1.5Gi"}]}})");
  CHECK(report.value().resources.accelerators == string_map{{"ephemeral-storage", "1610612736"}});
}

TEST_CASE("more disk than 63 bits can count does not wrap round") {
  node::snapshot pool;
  pool.free.amounts.disk_kib = INT64_MAX / 2;
  CHECK(node::pool_figures(pool, {}).accelerators.at("ephemeral-storage") == cat(INT64_MAX / 1024 * 1024));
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
  CHECK(node::read_report(output).error().message.substr(0, start.size()) == start);
}

TEST_CASE("quotas cap each figure, and make none up for a silent source") {
  const config::quota_settings quota{quantity::parse("2500m"), quantity::parse("1G"), quantity::of(5), quantity::of(1)};
  CHECK(node::within_quota({"64", "2Gi", "64", {{"amd.com/gpu", "4"}, {"rdma/hca", "4"}}}, quota) ==
        node::figures{"2500m", "1000000000", "5", {{"amd.com/gpu", "1"}, {"rdma/hca", "4"}}});
  CHECK(node::within_quota({"2", "0.5Gi"}, quota) == node::figures{"2", "0.5Gi", "5"});
  CHECK(node::within_quota({}, quota) == node::figures{});
}

TEST_CASE("accelerators that have left the pool read as zero, unless the source is silent") {
  string_map reported;
  const auto pinged = [&](node::figures given) {
    node::zero_vanished(given, reported);
    return given.accelerators;
  };
  CHECK(pinged({"1", "", "", {{"amd.com/gpu", "4"}}}) == string_map{{"amd.com/gpu", "4"}});
  CHECK(pinged({}).empty());
  CHECK(pinged({"1"}) == string_map{{"amd.com/gpu", "0"}});
  CHECK(pinged({"1", "", "", {{"amd.com/gpu", "2"}}}) == string_map{{"amd.com/gpu", "2"}});
}

TEST_CASE("a script's figure comes out as the lesser of itself and its quota") {
  for_all([](std::uint32_t given, std::uint32_t most) {
    const auto cpu = cat(given, *rc::gen::element<std::string>("", "m", "k"));
    const auto quota = quantity::parse(cat(most, *rc::gen::element<std::string>("", "m")));
    const auto report = node::read_report(cat(R"({"resources":{"cpu":")", cpu, "\"}}"));
    RC_ASSERT(quantity::parse(node::within_quota(report->resources, {.cpu = quota}).cpu) ==
              std::min(quantity::parse(cpu), quota));
  });
}

TEST_CASE("the Node has defaults where nothing is known, within the quotas") {
  config::settings site;
  site.capacity.quota.pods = quantity::of(7);
  site.node.labels = {{"site", "a"}};
  const auto object = parse_json(node::node_object(site, {}, "10.0.0.1", {})).value();
  CHECK(to_text(object.at_pointer("/status/capacity")) == R"({"cpu":"10000","memory":"4Ti","pods":"7"})");
  CHECK(object.at_pointer("/status/allocatable") == object.at_pointer("/status/capacity"));
  CHECK(object.at_pointer("/metadata/labels/site") == "a");
}

TEST_CASE("a condition's transition time moves only when its status does") {
  node::condition disk{.type = "DiskPressure"};
  disk.update({false, "A", "a"}, 1);
  disk.update({false, "A", "b"}, 2);
  CHECK((disk.transition == 1 && disk.heartbeat == 2 && disk.last.message == "b"));
  disk.update({true, "B", "c"}, 3);
  CHECK(disk.transition == 3);
}

TEST_CASE("pressure is judged from what is left") {
  constexpr std::uint64_t gibibyte = 1 << 30;
  CHECK(node::memory_pressure("MemFree: 1 kB\nMemAvailable:   204800 kB\n").holds == false);
  CHECK(node::memory_pressure("MemAvailable: 51200 kB").holds == true);
  CHECK(!node::memory_pressure("").holds);
  CHECK(node::disk_pressure(node::disk_space{1000 * gibibyte, 20 * gibibyte}).holds == false);
  CHECK(node::disk_pressure(node::disk_space{gibibyte, gibibyte / 2}).holds == false);
  CHECK(node::disk_pressure(node::disk_space{20 * gibibyte, gibibyte / 2}).holds == true);
  CHECK(node::disk_pressure(node::disk_space{gibibyte, gibibyte, 1000, 20}).holds == true);
  CHECK(node::out_of_disk(node::disk_space{20 * gibibyte, gibibyte / 2}).holds == false);
  CHECK(node::out_of_disk(node::disk_space{gibibyte, 4096}).holds == true);
  CHECK(node::out_of_disk(node::disk_space{gibibyte, gibibyte, 1000, 0}).holds == true);
  CHECK(!node::out_of_disk(fail("gone")).holds);
}

TEST_CASE("the Node's address is one that others can reach, if there is one") {
  CHECK(node::internal_address({.node = {.internal_ip = "10.0.0.1"}}, {"10.0.0.2"}) == "10.0.0.1");
  CHECK(node::internal_address({.address = "10.0.0.3"}, {"10.0.0.2"}) == "10.0.0.3");
  CHECK(node::internal_address({.address = "0.0.0.0"}, {"::1", "127.0.0.1", "10.0.0.2"}) == "10.0.0.2");
  CHECK(node::internal_address({}, {"::1"}) == "127.0.0.1");
}

TEST_CASE("each figure that an outage sets to zero is sent again after it") {
  const node::figures counted{.cpu = "8", .memory = "1Gi", .pods = "8"};
  const node::figures without_pods{.cpu = "8"};
  node::room_for_pods room;
  CHECK(room.withdraw(counted) == node::figures{.pods = "0"});
  CHECK(room.is_withdrawn());
  CHECK(room.restore(counted) == counted);
  CHECK_FALSE(room.is_withdrawn());

  CHECK(room.withdraw(without_pods) == node::figures{.cpu = "0"});
  CHECK(room.restore(without_pods) == without_pods);

  CHECK(room.withdraw({}) == node::figures{.pods = "0"});
  CHECK(room.restore(without_pods).pods == "10000");
}
