#include "cli/check_start.hpp"

#include <unistd.h>

#include <cstdlib>

#include "cli/check_service.hpp"
#include "common/io/child.hpp"
#include "common/io/files.hpp"
#include "common/io/system.hpp"
#include "daemon/htcondor/tools/credential.hpp"
#include "daemon/k8s_client/access.hpp"

namespace interlink::cli {
namespace {

/// Enough to copy and read the records of the most pods that a daemon can have.
constexpr duration rehearsal_timeout = 5min;

bool is_same_file(const std::string& left, const std::string& right) {
  return io::real_path(left).value_or(left) == io::real_path(right).value_or(right);
}

/// The service as systemd would start it.
result<checked_daemon> describe_service(const environment_file& file, const check_options& options) {
  auto arguments = service_arguments(file);
  auto parsed = arguments.and_then(options.parse_serve_flags);
  if (!parsed) return fail(cat(service_environment_file, ": ", parsed.error().message, "\nCorrect its FLAGS."));
  checked_daemon service{.arguments = std::move(*arguments), .options = std::move(*parsed), .is_service = true};
  for (const auto& name : file.ignored) {
    const auto* const cause = name.starts_with("\xef\xbb\xbf") ? "a byte order mark precedes it" : "write NAME=VALUE";
    service.warnings.push_back(cat("systemd ignores ", quote(name), " in ", service_environment_file, "; ", cause));
  }
  return service;
}

std::string describe_origin(const environment_file& file) {
  const auto flags = file.variables.find("FLAGS");
  auto origin = cat(service_environment_file, " gives ");
  origin += flags == file.variables.end() ? "no FLAGS" : "FLAGS=" + one_line(flags->second, 2000);
  for (const auto& [name, value] : file.variables) {
    if (name != "FLAGS") origin += ", and " + name;
  }
  return origin;
}

}  // namespace

result<checked_daemon> find_checked_daemon(const check_options& options) {
  auto own = options.parse_serve_flags(options.daemon_arguments);
  if (!own) return std::unexpected(own.error());
  checked_daemon alone{.arguments = options.daemon_arguments, .options = std::move(*own)};
  auto chosen = alone.options.flags.file;
  if (chosen.empty() && io::exists("SidecarConfig.yaml")) chosen = "SidecarConfig.yaml";

  const auto text = io::read_file(service_environment_file);
  const bool has_file = text || text.error().kind != fault::not_found;
  const auto file = parse_environment_file(text.value_or(""));
  auto service = describe_service(file, options);
  const std::string its_config = service ? service->options.flags.file : service_config_file;
  const bool is_installed = has_file || io::exists(its_config);
  const bool is_meant = chosen.empty() || is_same_file(chosen, its_config);
  if (has_file && !is_meant)
    alone.origin = cat(service_environment_file, " is not used, since the service's config is ", its_config);
  if (!is_installed || !is_meant) return alone;
  if (!service) return service;

  if (text) service->origin = describe_origin(file);
  if (has_file && !text) service->warnings.push_back(text.error().message + "; give its FLAGS on the command line");
  for (const auto& [name, value] : file.variables) setenv(name.c_str(), value.c_str(), 1);
  service->arguments.insert(service->arguments.end(), alone.arguments.begin(), alone.arguments.end());
  auto merged = options.parse_serve_flags(service->arguments);
  if (!merged) return std::unexpected(merged.error());
  service->options = std::move(*merged);
  return service;
}

task<result<std::string>> check_start(const checked_daemon* checked, std::string directory) {
  io::command rehearsal{.arguments = checked->arguments};
  auto& words = rehearsal.arguments;
  words.insert(words.begin(), io::own_program());
  words.insert(words.end(), {"--rehearse-in", std::move(directory)});
  if (checked->is_service) words.emplace_back("--rehearse-service");
  const io::run_options options{.limit = rehearsal_timeout};
  const auto outcome = co_await io::run_command(rehearsal, options);
  std::string printed(trim(outcome.output));
  if (outcome.succeeded()) co_return printed;
  if (printed.empty()) co_return fail("the rehearsal of the start has failed: " + outcome.error_message());
  co_return fail(printed + "\nThe daemon would stop with this error.");
}

std::optional<std::int64_t> cluster_credential_expiry(const config::kubernetes_settings& settings) {
  // A kubelet renews the token of a pod. An exec plugin's credential is not in the file.
  if (settings.kubeconfig.empty()) return std::nullopt;
  const auto given = k8s_client::read_access(settings.kubeconfig);
  if (!given || condor::is_bound_to_a_pod(given->token)) return std::nullopt;
  const bool can_be_replaced = access(io::parent_of(settings.kubeconfig).c_str(), W_OK | X_OK) == 0;
  if (given->renewed_account && can_be_replaced) return std::nullopt;
  return condor::expiry_of(given->token.empty() ? given->own.certificate : given->token);
}

}  // namespace interlink::cli
