#include "common/util/shared_text.hpp"

#include <vector>

#include "support/property.hpp"

using interlink::shared_text;

TEST_CASE("shared texts behave as strings do, and equal ones are kept once") {
  for_all([](const std::vector<std::pair<std::uint8_t, std::string>>& steps) {
    std::vector<std::string> plain(4);
    std::vector<shared_text> shared(4);
    for (const auto& [choice, text] : steps) {
      const std::size_t to = choice % 4U;
      const std::size_t from = choice / 4U % 4U;
      plain[to] = choice < 128 ? text : plain[from];
      shared[to] = choice < 128 ? shared_text(text) : shared[from];
      RC_ASSERT(shared[to].str() == plain[to]);
      RC_ASSERT((&shared[to].str() == &shared[from].str()) == (plain[to] == plain[from]));
    }
  });
}
