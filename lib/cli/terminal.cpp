#include "cli/terminal.hpp"

#include <algorithm>
#include <cstdio>

namespace interlink::cli {
namespace {

/// A reader that has gone away is no reason to leave a pod behind, so failures are ignored.
void write_now(std::FILE* target, std::string_view text) {
  (void)std::fwrite(text.data(), 1, text.size(), target);
  (void)std::fflush(target);
}

}  // namespace

void print(std::string_view text) { write_now(stdout, text); }

void print_notice(std::string_view line) { write_now(stderr, cat(line, "\n")); }

int report_failure(std::string_view message) {
  print_notice(cat("interlink-htcondor: ", message));
  return 1;
}

std::string table(const std::vector<strings>& rows) {
  const auto printable = [](const std::string& cell) { return trim(cell).empty() ? "-" : one_line(cell); };
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t at = 0; at < row.size(); ++at) widths[at] = std::max(widths[at], printable(row[at]).size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t at = 0; at < row.size(); ++at) {
      const auto cell = printable(row[at]);
      text += cell + (at + 1 < row.size() ? std::string(widths[at] - cell.size() + 2, ' ') : "\n");
    }
  }
  return text;
}

}  // namespace interlink::cli
