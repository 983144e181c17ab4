#pragma once

#include <rapidcheck.h>

#include <catch2/catch_test_macros.hpp>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <random>
#include <sstream>
#include <stdexcept>
#include <string_view>

/// The seed that a value of INTERLINK_TEST_SEED stands for. A mistyped one throws, so that it does not pass for 1.
inline std::uint64_t read_test_seed(std::string_view text) {
  if (text.empty()) return 1;
  if (text == "random") return std::random_device()();

  std::uint64_t seed = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), seed);
  const bool is_number = failure == std::errc{} && end == text.end();
  if (!is_number) throw std::invalid_argument("INTERLINK_TEST_SEED must be a whole number or `random`");
  return seed;
}

/// The seed of this run, the same at every call: INTERLINK_TEST_SEED, or 1.
inline std::uint64_t test_seed() {
  static const std::uint64_t seed = [] {
    const char* const variable = std::getenv("INTERLINK_TEST_SEED");
    const std::string_view text = variable != nullptr ? variable : "";
    const auto chosen = read_test_seed(text);
    // At once, since a sanitizer ends the run without Catch2's report.
    if (text == "random") std::cerr << "INTERLINK_TEST_SEED=" << chosen << "\n";
    return chosen;
  }();
  return seed;
}

/// Checks a RapidCheck property with `test_seed`, which a failure prints.
template <class Property>
void for_all(Property&& property, int cases = 200) {
  rc::detail::TestParams parameters;
  parameters.seed = test_seed();
  parameters.maxSuccess = cases;
  const auto outcome =
      rc::detail::checkTestable(std::forward<Property>(property), rc::detail::TestMetadata{}, parameters);
  std::ostringstream report;
  rc::detail::printResultMessage(outcome, report);
  INFO("INTERLINK_TEST_SEED=" << test_seed());
  INFO(report.str());
  REQUIRE(outcome.template is<rc::detail::SuccessResult>());
}
