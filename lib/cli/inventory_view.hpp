#pragma once

#include "common/util/json.hpp"

namespace interlink::cli {

/// The answer of GET /inventory as a table, with the totals in its last row.
result<std::string> inventory_table(const json::value& inventory);

}  // namespace interlink::cli
