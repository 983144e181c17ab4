#include "daemon/htcondor/capacity/discover.hpp"

#include <catch2/catch_test_macros.hpp>

#include "common/util/json.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

strings discovered(const string_map& files, const strings& storage_classes = {}) {
  const scratch sysfs;
  for (const auto& [name, content] : files) {
    std::filesystem::create_directories(std::filesystem::path(sysfs / name).parent_path());
    std::ofstream(sysfs / name) << content << "\n";
  }
  return split(capacity::discover(sysfs.path(), storage_classes).value(), "\n");
}

}  // namespace

TEST_CASE("a machine without devices has empty attributes") {
  CHECK(discovered({}) == strings{R"(InterlinkGPUDevices = "")", R"(InterlinkStorageClasses = "")",
                                  R"(InterlinkHCAFamilies = "")", R"(InterlinkFabric = "")"});
}

TEST_CASE("GPUs are the display controllers and accelerators of the known vendors") {
  string_map files;
  for (const auto* line :
       {"a 0x030200 0x10de 0x20B0", "b 0x030200 0x10de 0x20b0", "c 0x040300 0x10de 0x1aef", "d 0x030000 0x1a03 0x2000",
        "e 0x120000 0x1002 0x74a1", "f 0x120000 0x8086 0x7d1d", "g 0x030200 0x10de 0x\""}) {
    const auto words = split(line, " ");
    const auto device = "bus/pci/devices/" + words[0];
    files.insert({{device + "/class", words[1]}, {device + "/vendor", words[2]}, {device + "/device", words[3]}});
  }
  CHECK(discovered(files)[0] == R"(InterlinkGPUDevices = "10de:20b0,10de:20b0,1002:74a1")");
}

TEST_CASE("storage classes come from real, fixed disks and from the command line") {
  string_map files{{"block/nvme0n1/device/model", ""},  {"block/sda/device/model", ""},
                   {"block/sda/queue/rotational", "0"}, {"block/loop0/queue/rotational", "1"},
                   {"block/sr0/device/model", ""},      {"block/sr0/queue/rotational", "1"},
                   {"block/sr0/removable", "1"}};
  CHECK(discovered(files, {"lustre"})[1] == R"(InterlinkStorageClasses = "lustre,nvme,ssd")");
  files["block/sda/queue/rotational"] = "1";
  CHECK(discovered(files)[1] == R"(InterlinkStorageClasses = "hdd,nvme")");
}

TEST_CASE("every InfiniBand family is listed, and the first device gives the fabric") {
  string_map files{{"class/infiniband/mlx5_0/ports/1/link_layer", "InfiniBand"},
                   {"class/infiniband/mlx5_12/ports/1/link_layer", "Ethernet"},
                   {"class/infiniband/odd\"0/ports/1/link_layer", "Ethernet"}};
  CHECK(discovered(files)[2] == R"(InterlinkHCAFamilies = "mlx5")");
  CHECK(discovered(files)[3] == R"(InterlinkFabric = "infiniband")");
  files["class/infiniband/bnxt_re0/ports/1/link_layer"] = "Ethernet";
  files["class/infiniband/hfi1_0/ports/1/link_layer"] = "InfiniBand";
  CHECK(discovered(files)[2] == R"(InterlinkHCAFamilies = "bnxt_re,hfi1,mlx5")");
  CHECK(discovered(files)[3] == R"(InterlinkFabric = "roce")");
}

TEST_CASE("a wrong root or class is an error, not an empty machine") {
  const scratch directory;
  CHECK(!capacity::discover(directory / "none", {}));
  CHECK(!capacity::discover(directory.path(), {"a\"b"}));
}
