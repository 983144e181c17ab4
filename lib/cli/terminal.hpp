#pragma once

#include "common/util/text.hpp"

namespace interlink::cli {

/// Writes to stdout at once.
void print(std::string_view text);
/// Writes a line to stderr.
void print_notice(std::string_view line);
/// Writes a line to stderr under the program's name, and returns the exit code of a failure.
int report_failure(std::string_view message);
/// Aligned columns, in which an empty cell is a dash. The first row is the heading.
std::string table(const std::vector<strings>& rows);

}  // namespace interlink::cli
