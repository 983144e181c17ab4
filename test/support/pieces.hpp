#pragma once

#include <rapidcheck.h>

#include <string>
#include <vector>

/// Inside a property: the bytes, cut as a network might cut them.
inline std::vector<std::string> in_chunks(std::string_view bytes) {
  std::vector<std::string> chunks;
  while (!bytes.empty()) {
    const auto longest = *rc::gen::element<std::size_t>(4, 40, bytes.size() + 2);
    chunks.emplace_back(bytes.substr(0, *rc::gen::inRange<std::size_t>(1, longest)));
    bytes.remove_prefix(chunks.back().size());
  }
  return chunks;
}
