#include "runner/volumes/live_volume.hpp"
#include "common/io/files.hpp"
#include "runner/network/listeners.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

TEST_CASE("a live volume shows exactly its latest files, and an update that changes nothing touches nothing") {
  for_all(
      [] {
        const scratch volume;
        for (int update = 0; update < 3; ++update) {
          const strings paths{"a", "b", "directory/c", "directory/deep/d"};
          std::vector<plan::file> files;
          string_map contents;
          for (const auto& path : paths) {
            contents[path] = *rc::gen::element<std::string>("absent", "", "one", "two");
            if (contents[path] != "absent") files.push_back({path, to_base64(contents[path]), 0644});
          }
          RC_ASSERT(runner::swap_files(volume.path(), files).has_value());
          for (const auto& path : paths) RC_ASSERT(io::read_file(volume / path).value_or("absent") == contents[path]);

          const auto names = io::list_directory(volume.path());
          RC_ASSERT(std::ranges::count_if(names, [](const std::string& name) { return name.starts_with(".."); }) == 2);
          RC_ASSERT(runner::swap_files(volume.path(), files).has_value());
          RC_ASSERT(io::list_directory(volume.path()) == names);
        }
      },
      30);
}

TEST_CASE("only listening sockets count as listeners") {
  const std::string table =
      "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n"
      "   0: 0100007F:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000  1000        0 11 1 0 100 0\n"
      "   1: 0100007F:1F90 0100007F:A000 01 00000000:00000000 00:00000000 00000000  1000        0 12 1 0 100 0\n"
      "   2: 00000000:0050 00000000:1F90 0A 00000000:00000000 00:00000000 00000000     0        0 13 1 0 100 0\n";
  CHECK(runner::read_listeners(table) == std::vector<runner::listener>{{8080, "11", 1000}, {80, "13", 0}});
}
