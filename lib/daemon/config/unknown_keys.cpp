#include "daemon/config/unknown_keys.hpp"

#include <algorithm>
#include <vector>

#include "common/util/text.hpp"

namespace interlink::config {
namespace {

/// No key is this long, and the comparison takes the square of it.
constexpr std::size_t max_compared_length = 64;

std::string normalized(std::string_view key) {
  auto word = lowercase(key.substr(0, max_compared_length));
  std::erase_if(word, [](char c) { return c == '_' || c == '-'; });
  return word;
}

/// How many letters must be added, dropped, replaced or swapped with their neighbour.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector cost(from.size() + 1, std::vector<std::size_t>(to.size() + 1));
  for (std::size_t row = 0; row <= from.size(); ++row) cost[row][0] = row;
  for (std::size_t column = 0; column <= to.size(); ++column) cost[0][column] = column;
  for (std::size_t row = 1; row <= from.size(); ++row) {
    for (std::size_t column = 1; column <= to.size(); ++column) {
      const auto replaced = cost[row - 1][column - 1] + static_cast<std::size_t>(from[row - 1] != to[column - 1]);
      auto best = std::min({cost[row - 1][column] + 1, cost[row][column - 1] + 1, replaced});
      const bool is_a_swap =
          row > 1 && column > 1 && from[row - 1] == to[column - 2] && from[row - 2] == to[column - 1];
      if (is_a_swap) best = std::min(best, cost[row - 2][column - 2] + 1);
      cost[row][column] = best;
    }
  }
  return cost.back().back();
}

}  // namespace

std::string key_path::dotted() const { return section.empty() ? key : cat(section, ".", key); }

key_path nearest_key(const key_path& unknown, const known_keys& known) {
  // Wrong indentation is less likely than one slip, and more likely than two.
  constexpr std::size_t cost_of_a_slip = 2;
  constexpr std::size_t cost_of_indentation = 3;
  const auto typed = normalized(unknown.key);
  key_path nearest;
  std::size_t min_cost = SIZE_MAX;
  for (const auto& candidate : known) {
    const auto name = normalized(candidate.key);
    const bool is_in_its_section = candidate.section == unknown.section;
    if (!is_in_its_section && name != typed) continue;
    const auto cost = is_in_its_section ? cost_of_a_slip * edit_distance(typed, name) : cost_of_indentation;
    if (cost >= min_cost) continue;
    min_cost = cost;
    nearest = candidate;
  }
  return nearest;
}

bool is_near_miss(std::string_view typed, std::string_view name) {
  constexpr std::size_t long_name = 8;
  const std::size_t allowed_slips = name.size() >= long_name ? 2 : 1;
  return edit_distance(normalized(typed), normalized(name)) <= allowed_slips;
}

}  // namespace interlink::config
