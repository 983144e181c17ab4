#include "common/journal/log_view.hpp"
#include "support/property.hpp"

using namespace interlink;
using namespace interlink::journal;

namespace {

byte_source reader_of(const std::string& bytes) {
  return
      [&bytes](std::uint64_t offset, std::size_t count) { return bytes.substr(std::min(offset, bytes.size()), count); };
}

/// The chunks as one run's records, a second apart.
std::vector<record> records_of(const strings& chunks) {
  std::vector<record> records;
  std::uint64_t offset = 0;
  for (const auto& chunk : chunks) {
    if (chunk.empty()) continue;
    const auto number = records.size() + 1;
    records.push_back({{1, number}, static_cast<timestamp>(number) * one_second, kind::log, 0, 1, offset, chunk});
    offset += chunk.size();
  }
  return records;
}

std::string formatted(const std::vector<record>& records, const log_options& options) {
  std::optional<std::uint64_t> start;
  tail_finder finder(options.tail);
  for (auto each = records.rbegin(); options.tail > 0 && !start && each != records.rend(); ++each)
    start = finder.take(*each);
  log_formatter formatter(options, start.value_or(0));
  std::string log;
  for (const auto& each : records) formatter.take(each, log);
  return log;
}

std::vector<record> read_forward(const std::string& journal) {
  std::vector<record> found;
  forward_reader lines(reader_of(journal), 0);
  while (const auto line = lines.next()) {
    if (auto entry = from_line(*line)) found.push_back(std::move(*entry));
  }
  return found;
}

std::string state_line(const snapshot& state) {
  return to_line({.at = state.at, .what = kind::state, .payload = encode(state)});
}

}  // namespace

TEST_CASE("any payload comes back, in either direction") {
  for_all(
      [](strings chunks) {
        chunks.push_back(std::string(*rc::gen::inRange<std::size_t>(0, 40'000), '\0') + "\\n\n\\");
        const auto records = records_of(chunks);
        std::string journal;
        for (const auto& each : records) journal += to_line(each);
        RC_ASSERT(read_forward(journal) == records);
        backward_reader lines(reader_of(journal), 0, journal.size());
        auto expected = records.rbegin();
        while (const auto line = lines.next()) {
          if (line->empty()) continue;
          RC_ASSERT(from_line(*line) == *expected++);
          RC_ASSERT(journal.substr(lines.offset(), line->size()) == *line);
        }
        RC_ASSERT(expected == records.rend());
      },
      40);
}

TEST_CASE("damage costs only the records that it touches") {
  const auto records = records_of({"one\n", "two\n", "three\n"});
  for_all([&] {
    auto middle = to_line(records[1]);
    const auto at = *rc::gen::inRange<std::size_t>(0, middle.size() - 1);
    middle[at] = static_cast<char>(middle[at] ^ *rc::gen::inRange(1, 256));
    if (*rc::gen::arbitrary<bool>()) middle = middle.substr(0, at) + "\n";
    RC_ASSERT(read_forward(to_line(records[0]) + middle + to_line(records[2])) ==
              std::vector({records[0], records[2]}));
  });
  CHECK(read_forward(std::string(200'000, '\0') + "rest\n" + to_line(records[2])) == std::vector{records[2]});
}

TEST_CASE("the latest snapshot is the runner's, not one that a container printed or that is half written") {
  const snapshot first{.at = {1, 5}, .machine = "m"};
  const snapshot second{.at = {2, 1}, .interrupted = true};
  const auto forged = state_line({.at = {9, 9}, .done = true});
  const auto journal = state_line(first) + state_line(second) + to_line({.at = {2, 2}, .payload = "\n" + forged}) +
                       forged.substr(0, forged.size() - 3);
  CHECK(latest_snapshot(reader_of(journal), 0, journal.size()) == second);
  CHECK(latest_snapshot(reader_of(journal), 0, journal.size(), 1) == first);
}

TEST_CASE("tail and the byte limit do not depend on how the output was cut into records") {
  for_all([] {
    const auto chunks =
        *rc::gen::container<strings>(rc::gen::resize(6, rc::gen::container<std::string>(rc::gen::element('a', '\n'))));
    const log_options options{.tail = *rc::gen::inRange(0U, 9U), .bytes = *rc::gen::inRange(0U, 20U)};
    const auto whole = join(chunks, "");
    strings lines;
    for (std::size_t at = 0; at < whole.size(); at += lines.back().size()) {
      lines.push_back(whole.substr(at, std::min(whole.find('\n', at), whole.size()) - at + 1));
    }
    const auto kept = options.tail == 0 ? lines.size() : std::min(lines.size(), options.tail);
    const auto expected =
        join(std::span(lines).last(kept), "").substr(0, options.bytes == 0 ? SIZE_MAX : options.bytes);
    RC_ASSERT(formatted(records_of(chunks), options) == expected);
  });
}

TEST_CASE("a line has one timestamp, that of its start, and the limit counts it") {
  const auto records = records_of({"a\nb", "c\nd\n"});
  CHECK(formatted(records, {.tail = 2, .timestamps = true}) ==
        "1970-01-01T00:00:01.000000000Z bc\n1970-01-01T00:00:02.000000000Z d\n");
  CHECK(formatted(records, {.since = 2 * one_second}) == "d\n");
  CHECK(formatted(records, {.bytes = 4, .timestamps = true}) == "1970");
}

TEST_CASE("gaps are marked, and a record that comes twice shows once") {
  const auto records = records_of({"lost\n", "half", " a line\n", "end\n"});
  CHECK(formatted({records[1], records[1], records[3]}, {}) ==
        "[interlink-htcondor: 5 bytes of output were dropped here]\nhalf\n[interlink-htcondor: 8 bytes of output were "
        "dropped here]\nend\n");
}

TEST_CASE("the job attribute fits chirp and holds none of the containers' output") {
  snapshot state{.at = {1, 2},
                 .containers = {{.ended = termination{.code = 3, .output = "secret"}, .probes = {.output = "secret"}}}};
  const auto sent = from_attribute(to_attribute(state)).value();
  CHECK(sent.abridged);
  CHECK(sent.containers.at(0).ended.value().code == 3);
  CHECK_FALSE(encode(sent).contains("secret"));
  state.containers.resize(64, {.message = std::string(200, 'm')});
  CHECK(from_attribute(to_attribute(state)).value() == snapshot{.at = {1, 2}, .abridged = true});
}

TEST_CASE("what a snapshot without a version says in messages is read into typed fields") {
  const auto* const containers = R"("containers":[
      {"reason":"ContainerCreating","message":"fetching the image x","previous":{"message":"killed because its"}},
      {"reason":"CrashLoopBackOff","message":"back-off 10s","ended":{"message":"the postStart hook failed: x"}},
      {"reason":"CrashLoopBackOff","message":"back-off 0s"}])";
  const auto old = journal::decode(cat("{", containers, "}")).value().containers;
  CHECK((old[0].pulling && old[0].previous->stopped_for == failed_check::probe));
  CHECK((old[1].backs_off && old[1].ended->stopped_for == failed_check::post_start));
  CHECK_FALSE((old[2].backs_off || old[2].pulling));
  CHECK_FALSE(journal::decode(cat(R"({"version":1,)", containers, "}")).value().containers[0].pulling);
}
