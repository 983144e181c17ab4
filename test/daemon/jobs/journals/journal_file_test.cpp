#include "daemon/jobs/journals/journal_file.hpp"

#include <numeric>

#include "daemon/jobs/journals/log_budget.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

std::string numbered_records(std::uint64_t first, std::uint64_t last) {
  std::string lines;
  for (auto number = first; number <= last; ++number) lines += journal::to_line({.at = {1, number}, .payload = "x"});
  return lines;
}

std::string state_line(std::uint32_t attempt, std::uint64_t sequence) {
  const journal::position at{attempt, sequence};
  return journal::to_line({.at = at, .what = journal::kind::state, .payload = journal::encode({.at = at})});
}

}  // namespace

TEST_CASE("pieces of a remote journal are joined without doubles or unnoticed gaps") {
  const scratch directory;
  const auto merge = [&](const std::string& chunk, bool allow_gap) {
    REQUIRE(io::write_file(directory / "piece", chunk));
    return journals::merge_journal(directory / "piece", directory / "journal", allow_gap)
        .value()
        .value_or(journal::position{})
        .sequence;
  };
  CHECK(merge(numbered_records(2, 4), false) == 0);
  CHECK(merge(numbered_records(1, 4) + "J1 1 5 half", false) == 4);
  CHECK(merge(numbered_records(3, 6).substr(9), false) == 6);
  CHECK(merge(numbered_records(8, 9), false) == 0);
  CHECK(merge(numbered_records(8, 9), true) == 9);
  CHECK(split(io::read_file(directory / "journal").value(), "\n") ==
        split(numbered_records(1, 6) + numbered_records(8, 9), "\n"));
}

TEST_CASE("a reading gives the last word of each attempt, and tells a missing journal from an unreadable one") {
  const scratch directory;
  const auto read = [&](journals::journal_cursor from) {
    return journals::read_journal(directory / "journal", from, 1 << 20);
  };
  CHECK(read({}).error_message.empty());
  REQUIRE(io::write_file(directory / "journal",
                         state_line(1, 1) + state_line(1, 2) + state_line(3, 1) + state_line(4, 7) + "J1 4"));
  const auto found = read({});
  REQUIRE(found.snapshots.size() == 3);
  CHECK((found.snapshots[0].at == journal::position{1, 2} && found.snapshots[2].at == journal::position{4, 7}));
  CHECK(read(found.cursor).snapshots.empty());
  std::filesystem::permissions(directory / "journal", std::filesystem::perms::none);
  CHECK(read(found.cursor).error_message.contains("Permission denied"));
}

TEST_CASE("a fair share cuts only the largest logs, and no further than it must") {
  for_all([](const std::vector<std::uint16_t>& small, std::uint16_t limit) {
    const std::vector<std::uint64_t> sizes(small.begin(), small.end());
    const auto total_with = [&](std::uint64_t share) {
      return std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{0},
                             [&](auto sum, auto size) { return sum + std::min(size, share); });
    };
    const auto share = journals::fair_share(sizes, limit);
    RC_ASSERT(total_with(share) <= limit);
    RC_ASSERT(share == UINT64_MAX || total_with(share + 1) > limit);
  });
}
