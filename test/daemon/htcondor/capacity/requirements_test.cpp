#include "daemon/htcondor/capacity/requirements.hpp"

#include "support/property.hpp"

using namespace interlink;
using capacity::matching_slots;
using capacity::slot_constraint;

TEST_CASE("a slot is asked about each condition that it can evaluate alone") {
  const auto on_its_own = slot_constraint(R"(requirements = TARGET.Site == "a && (TARGET.b\"")");
  CHECK(on_its_own == R"((false || TotalSlotSite isnt undefined || ( Site == "a && (TARGET.b\"" )))");
  CHECK(slot_constraint(R"(Requirements = (MY.X > 1) && ((TARGET.Site == "a && (TARGET.b\"" && time() > 0)))") ==
        on_its_own);
  CHECK(slot_constraint("requirements = HasFoo").contains("HasFoo is undefined ||"));
  CHECK(slot_constraint("requirements = regexp(\"a$(DOLLAR)\", TARGET.Machine)").contains("\"a$\""));
  CHECK(slot_constraint("request_hca = 2\nrequest_cpus = 4") == "((TotalSlothca ?: hca) >= 2)");
}

TEST_CASE("a condition that depends on the job, the time or the load rules out no slot") {
  for (const auto* lines :
       {"", "requirements = TARGET.A && TARGET.B || MY.C", "requirements = TARGET.A && TARGET.B ? MY.C : true",
        "requirements = !(TARGET.A && MY.B)", "requirements = (TARGET.A) == (MY.B && TARGET.C)",
        "requirements = TARGET.Memory > 1000", "requirements = TARGET.LoadAvg < 1",
        "requirements = random(2) == TARGET.A", "requirements = TARGET.A && $(more)",
        "requirements = TARGET.A\nrequirements = MY.B", "requirements = TARGET.A\n+Requirements = true",
        "requirements = Site == 1\nMY.site = 1", "requirements = TARGET.A) || (true",
        "requirements = TARGET.A && \"open", "request_hca = 0", "request_hca = RequestCpus"}) {
    INFO(lines);
    CHECK(slot_constraint(lines).empty());
  }
}

TEST_CASE("no requirements leave a constraint with a parenthesis open, or with the job's attributes") {
  const strings parts{"(", ")", " && ", " || ", "TARGET.A ", " MY.B ", " C ", "\"x\"", "\"", "\\", "!", "?", "[", "1 "};
  for_all([&] {
    std::string lines = "requirements = ";
    for (const auto& part : *rc::gen::container<strings>(rc::gen::elementOf(parts))) lines += part;
    const auto constraint = slot_constraint(lines);
    if (constraint.contains('"')) return;
    RC_ASSERT(std::ranges::count(constraint, '(') == std::ranges::count(constraint, ')'));
    RC_ASSERT(!constraint.contains("MY."));
  });
}

TEST_CASE("an answer that rules a job out is asked for again at once, and a failure takes it back") {
  const shared_text lines("requirements = TARGET.A");
  const strings asked{slot_constraint(lines.str())};
  const instant now(1h);
  matching_slots matches;
  CHECK(matches.find(lines, {1, 1}, now) == nullptr);
  REQUIRE(matches.due(now, 4) == asked);

  capacity::largest_slots sizes;
  sizes.add({2, 2});
  matches.record(asked.front(), sizes, now);
  CHECK(matches.find(lines, {1, 1}, now) != nullptr);
  CHECK(matches.due(now + 1min, 4).empty());
  CHECK(matches.find(lines, {3, 1}, now) != nullptr);
  CHECK(matches.due(now + 1min, 4) == asked);

  matches.record(asked.front(), std::nullopt, now + 1min);
  CHECK(matches.find(lines, {3, 1}, now + 1min) == nullptr);
  CHECK(matches.due(now + 2min + matching_slots::answer_lifetime, 4).empty());
}

TEST_CASE("constraints take turns, and their number is bounded") {
  matching_slots matches;
  const instant now(1h);
  for (int number = 0; number < 1000; ++number) matches.find(cat("requirements = TARGET.A == ", number), {}, now);
  CHECK(matches.due(now, 1000).size() == matching_slots::max_constraints);
  const auto first = matches.due(now, 1);
  matches.record(first.at(0), std::nullopt, now);
  CHECK(matches.due(now, 1) != first);
}
