#include "common/util/log.hpp"

#include <cstdio>

namespace interlink::log {
namespace {

void to_stderr(level /*severity*/, std::string_view line) { (void)std::fputs(cat(line, "\n").c_str(), stderr); }

void (*current_sink)(level, std::string_view) = to_stderr;
level threshold = level::info;

}  // namespace

void set_sink(void (*sink)(level, std::string_view)) { current_sink = sink; }
void set_threshold(level lowest) { threshold = lowest; }
bool enabled(level severity) { return severity >= threshold; }

void write(level severity, std::string_view line) {
  if (enabled(severity)) current_sink(severity, one_line(line, 4000));
}

}  // namespace interlink::log
