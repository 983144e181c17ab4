#include "cli/serve/logging.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "common/util/log.hpp"

namespace interlink::daemon {
namespace {

void to_spdlog(log::level severity, std::string_view line) {
  static spdlog::logger logger = [] {
    spdlog::logger made("", std::make_shared<spdlog::sinks::stderr_sink_st>());
    made.set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
    made.set_level(spdlog::level::debug);
    return made;
  }();
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  logger.log(levels.at(std::to_underlying(severity)), line);
}

log::level threshold_of(const config::settings& config) {
  if (config.verbose) return log::level::debug;
  return config.errors_only ? log::level::error : log::level::info;
}

}  // namespace

void start_logging(const config::settings& config) {
  log::set_sink(to_spdlog);
  log::set_threshold(threshold_of(config));
}

}  // namespace interlink::daemon
