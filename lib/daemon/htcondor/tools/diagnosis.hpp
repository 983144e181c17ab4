#pragma once

#include "common/util/result.hpp"
#include "daemon/config/settings.hpp"

/// Turns what a failed tool has printed into one sentence: the cause, and after a semicolon what to do.
namespace interlink::condor {

/// What a tool's text shows.
enum class symptom : std::uint8_t {
  other,
  unauthenticated,    // no method has worked
  unauthorized,       // the daemon knows the user, who may not do this
  unreachable,        // the daemon has an address, and does not answer there
  no_collector,       // the configuration names none
  unknown_collector,  // its name does not resolve
  /// The tools say the same for a wrong name, a schedd that is down, a collector that is down and a refused credential.
  schedd_not_located,
};

symptom symptom_of(std::string_view printed);

/// The tool's own words on one line, without HTCondor's general advice. Of a long text it is the last whole words.
std::string summary_of(std::string_view printed);

/// A tool's failure, and what else has been found out about it.
struct tool_failure {
  std::string tool;
  std::string printed;
  config::htcondor_settings settings;
  std::string access_point;                     // its name in AccessPoints, or empty
  std::optional<std::string> credential_error;  // from `check_credential`
  std::optional<result<strings>> schedds;       // the collector's list, if it has been asked
};

/// Whether the tools look the schedd up at the collector, and not in this machine's address file.
bool is_found_by_name(const config::htcondor_settings& settings);

std::string diagnose(const tool_failure& failure);

}  // namespace interlink::condor
