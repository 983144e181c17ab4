#pragma once

#include <rapidcheck.h>

#include <catch2/catch_get_random_seed.hpp>
#include <catch2/catch_test_macros.hpp>
#include <sstream>

/// Checks a RapidCheck property with Catch2's seed, so that `--rng-seed` repeats a run.
template <class Property>
void for_all(Property&& property, int cases = 200) {
  rc::detail::TestParams parameters;
  parameters.seed = Catch::getSeed();
  parameters.maxSuccess = cases;
  const auto outcome =
      rc::detail::checkTestable(std::forward<Property>(property), rc::detail::TestMetadata{}, parameters);
  std::ostringstream report;
  rc::detail::printResultMessage(outcome, report);
  INFO(report.str());
  REQUIRE(outcome.template is<rc::detail::SuccessResult>());
}
