#include "daemon/htcondor/tools/diagnosis.hpp"

#include <algorithm>

#include "daemon/htcondor/tools/output.hpp"

namespace interlink::condor {
namespace {

/// With what others put before it, a summary stays below the 600 bytes at which `one_line` cuts a message.
constexpr std::size_t max_summary_bytes = 500;
constexpr std::size_t max_listed_schedds = 5;

/// The word that follows `label`, without a full stop; empty if there is none.
std::string word_after(std::string_view text, std::string_view label) {
  const auto at = text.find(label);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + label.size());
  text = text.substr(0, text.find_first_of(" \r\n"));
  if (text.ends_with('.')) text.remove_suffix(1);
  return one_line(text, 260);
}

const std::string& wanted_schedd(const config::htcondor_settings& settings) {
  return settings.schedd_host.empty() ? settings.schedd_name : settings.schedd_host;
}

bool asks_the_collector(const tool_failure& failure) { return failure.tool == "condor_status"; }

/// The daemon that the tool was to talk to.
std::string peer_of(const tool_failure& failure) {
  const auto& settings = failure.settings;
  if (asks_the_collector(failure))
    return settings.collector_host.empty() ? "the collector" : "the collector " + settings.collector_host;
  return is_found_by_name(settings) ? "the schedd " + wanted_schedd(settings) : "this machine's schedd";
}

std::string collector_setting(const tool_failure& failure) {
  if (failure.settings.collector_host.empty()) return "COLLECTOR_HOST in HTCondor's configuration";
  return failure.access_point.empty() ? "--collector-host" : "the Collector of " + failure.access_point;
}

std::string schedd_setting(const tool_failure& failure) {
  if (failure.settings.schedd_host.empty()) return "--schedd-name";
  return failure.access_point.empty() ? "--schedd-host" : "the Schedd of " + failure.access_point;
}

std::string explain_unauthenticated(const tool_failure& failure) {
  if (failure.credential_error) return *failure.credential_error + "; put a valid one there";
  const auto& given = failure.settings;
  const auto peer = peer_of(failure);
  const bool has_tried_a_method = failure.printed.contains("AUTHENTICATE:1004");
  if (!has_tried_a_method && !given.auth_method.empty())
    return cat(peer, " cannot authenticate this user by ", given.auth_method,
               "; check --auth-method and the credential");
  for (const auto* file : {&given.token_file, &given.bearer_token_file, &given.proxy_file, &given.certificate_file}) {
    if (!file->empty())
      return cat(peer, " does not accept the credential in ", *file, "; get one that this pool trusts");
  }
  return peer + " cannot authenticate this user; give a credential, such as with --token-file";
}

std::string explain_unauthorized(const tool_failure& failure) {
  const auto user = word_after(failure.printed, "for user ");
  const bool only_reads = asks_the_collector(failure) || failure.tool == "condor_q" || failure.tool == "condor_history";
  const std::string_view level = only_reads ? "READ" : "WRITE";
  const auto denial = cat(peer_of(failure), " denies ", level, " to ", user.empty() ? "this user" : user);
  // A schedd that admits anybody falls back to that when the credential fails.
  if (failure.credential_error) return cat(denial, ": ", *failure.credential_error, "; put a valid one there");
  const bool has_used_a_token = word_after(failure.printed, "using method ").contains("TOKEN");
  if (has_used_a_token) return cat(denial, "; the token needs the scope ", level, ", and ALLOW_", level, " its user");
  return cat(denial, "; add that user to ALLOW_", level, ", or give another credential");
}

std::string explain_unreachable(const tool_failure& failure) {
  if (asks_the_collector(failure))
    return cat(peer_of(failure), " cannot be reached; check that it runs, the firewall and ",
               collector_setting(failure));
  auto address = word_after(failure.printed, "<");
  address.resize(std::min(address.size(), address.find_first_of("?>")));
  return cat(peer_of(failure), " cannot be reached", address.empty() ? "" : " at ", address,
             "; check that it runs, its load and the firewall");
}

std::string listing_of(strings names) {
  if (names.empty()) return "nor any other";
  std::ranges::sort(names);
  const auto count = names.size();
  names.resize(std::min(count, max_listed_schedds));
  return cat("only ", join(names, ", "), count > names.size() ? cat(" and ", count - names.size(), " more") : "");
}

std::string explain_not_located(const tool_failure& failure) {
  if (!is_found_by_name(failure.settings))
    return "no schedd runs on this machine; start HTCondor, or name another with --collector-host and --schedd-host";
  const auto& wanted = wanted_schedd(failure.settings);
  const auto& schedds = failure.schedds;
  if (schedds && !*schedds) return schedds->error().message;
  const bool may_be_listed = !schedds || std::ranges::contains(**schedds, wanted);
  if (may_be_listed) return cat("the collector gave no address for the schedd ", wanted, "; check that both run");
  return cat("the collector knows no schedd ", quote(wanted), ", ", listing_of(**schedds), "; start it, or correct ",
             schedd_setting(failure));
}

}  // namespace

symptom symptom_of(std::string_view printed) {
  // The cause is then a site's rule, a file or the transfer, which the tool's own words name best.
  if (is_missing_file(printed) || mentions(printed, {"failed to commit job submission", "failed to spool"}))
    return symptom::other;
  if (mentions(printed, {R"(received "denied" from server)"})) return symptom::unauthorized;
  if (mentions(printed, {"authenticate:1003"})) return symptom::unauthenticated;
  if (mentions(printed, {"can't find collector"})) return symptom::no_collector;
  if (mentions(printed, {"unable to resolve collector_host"})) return symptom::unknown_collector;
  if (is_schedd_not_located(printed)) return symptom::schedd_not_located;
  if (mentions(printed, {"cedar:6001", "secman:2003", "secman:2007"})) return symptom::unreachable;
  return symptom::other;
}

std::string summary_of(std::string_view printed) {
  const auto words = split(printed.substr(0, printed.find("Extra Info:")), " \t\r\n");
  std::size_t first = words.size();
  for (std::size_t size = 0; first > 0 && size + words[first - 1].size() <= max_summary_bytes; --first)
    size += words[first - 1].size() + 1;
  const auto kept = one_line(join(std::span(words).subspan(first), " "), max_summary_bytes);
  return first > 0 ? "... " + kept : kept;
}

bool is_found_by_name(const config::htcondor_settings& settings) { return !wanted_schedd(settings).empty(); }

std::string diagnose(const tool_failure& failure) {
  auto found = symptom_of(failure.printed);
  // Its peer is an execute machine as well as the schedd, and its text does not say which has failed.
  if (failure.tool == "condor_tail" && found != symptom::schedd_not_located) found = symptom::other;
  switch (found) {
    case symptom::unauthenticated: return explain_unauthenticated(failure);
    case symptom::unauthorized: return explain_unauthorized(failure);
    case symptom::unreachable: return explain_unreachable(failure);
    case symptom::no_collector: return "HTCondor's configuration names no collector; give --collector-host";
    case symptom::unknown_collector:
      return cat("the name of ", peer_of(failure), " does not resolve; correct ", collector_setting(failure));
    case symptom::schedd_not_located: return explain_not_located(failure);
    case symptom::other: break;
  }
  return cat(failure.tool, ": ", summary_of(failure.printed));
}

}  // namespace interlink::condor
