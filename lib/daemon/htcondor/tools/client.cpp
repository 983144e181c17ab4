#include "daemon/htcondor/tools/client.hpp"

#include "common/io/files.hpp"
#include "common/util/log.hpp"
#include "common/util/metrics.hpp"
#include "daemon/htcondor/tools/credential.hpp"
#include "daemon/htcondor/tools/diagnosis.hpp"
#include "daemon/htcondor/tools/output.hpp"

namespace interlink::condor {
namespace {

constexpr metrics::family tool_latency{"interlink_tool_duration_seconds", "How long HTCondor's tools ran."};
constexpr metrics::family tool_failures{"interlink_tool_failures_total", "Runs of HTCondor's tools that failed."};

strings tool_environment(const config::htcondor_settings& settings, const std::string& token_directory) {
  strings variables;
  const auto set = [&](std::string_view name, const std::string& value) {
    if (!value.empty()) variables.push_back(cat(name, "=", value));
  };
  set("CONDOR_CONFIG", settings.config_file);
  set("_condor_COLLECTOR_HOST", settings.collector_host);
  set("_condor_SCHEDD_HOST", settings.schedd_host);
  set("_condor_SCHEDD_NAME", settings.schedd_name);
  if (!settings.schedd_name.empty() && settings.schedd_host.empty()) {
    // With these files, the tools would take this machine's schedd whatever its name.
    for (const auto* name : {"ADDRESS_FILE", "SUPER_ADDRESS_FILE", "DAEMON_AD_FILE"})
      set(cat("_condor_SCHEDD_", name), "/dev/null");
  }
  set("_condor_SEC_DEFAULT_AUTHENTICATION_METHODS", settings.auth_method);
  set("_condor_AUTH_SSL_CLIENT_CADIR", settings.ca_directory);
  set("_condor_AUTH_SSL_CLIENT_CERTFILE", settings.certificate_file);
  set("_condor_AUTH_SSL_CLIENT_KEYFILE", settings.key_file);
  set("X509_USER_PROXY", settings.proxy_file);
  set("X509_USER_CERT", settings.proxy_file);
  set("_condor_SEC_TOKEN_DIRECTORY", settings.token_file.empty() ? "" : token_directory);
  set("BEARER_TOKEN_FILE", settings.bearer_token_file);
  set("_condor_SCITOKENS_FILE", settings.bearer_token_file);
  set("_condor_TOOL_DEBUG", settings.tool_debug);
  // Since 25.14 this is off by default. An older schedd would leave a new job waiting, even beside a kept claim.
  set("_condor_SUBMIT_SEND_RESCHEDULE", "true");
  return variables;
}

/// All that a failed tool has said, or else how it has ended.
std::string failure_text(const io::finished_command& outcome) {
  const auto printed = trim(outcome.errors).empty() ? trim(outcome.output) : trim(outcome.errors);
  if (outcome.timed_out || outcome.truncated || printed.empty()) return outcome.error_message();
  return std::string(printed);
}

result<> without_output(const result<std::string>& outcome) {
  return outcome.transform([](const std::string& /*output*/) {});
}

}  // namespace

client::client(config::htcondor_settings settings, std::string directory, std::string access_point)
    : settings_(std::move(settings)),
      directory_(std::move(directory)),
      access_point_(std::move(access_point)),
      token_directory_(cat(directory_, "/tokens", access_point_.empty() ? "" : ".", access_point_)),
      environment_(tool_environment(settings_, token_directory_)) {}

void client::reconfigure(config::htcondor_settings settings) {
  settings_ = std::move(settings);
  environment_ = tool_environment(settings_, token_directory_);
}

// HTCondor reads a token only from a directory, and only if the file is private to the user. A mounted Secret is not.
task<> client::refresh_token() {
  if (settings_.token_file.empty()) co_return;
  result<> copied;
  // Only that thread touches `token_`.
  const auto path = settings_.token_file;
  co_await io::offload_reading([&] {
    const auto token = io::read_file(path);
    if (!token || *token == token_) return;
    copied = io::make_directories(token_directory_).and_then([&] {
      // HTCondor would take a byte order mark for a part of the token.
      return io::replace_file(token_directory_ + "/token", join(tokens_in(*token), "\n") + "\n");
    });
    if (copied) token_ = *token;
  });
  if (!copied) log::error(copied.error().message);
}

strings client::addressed(strings arguments) const {
  if (remote())
    arguments.insert(arguments.begin(), {"-pool", settings_.collector_host, "-name", settings_.schedd_host});
  return arguments;
}

task<io::finished_command> client::execute(std::string tool, strings arguments, io::run_options options) {
  co_await refresh_token();
  arguments.insert(arguments.begin(), tool);
  const io::command command_line{
      .arguments = std::move(arguments), .environment = environment_, .directory = directory_};
  const auto began = steady_now();
  auto outcome = co_await io::run_command(command_line, std::move(options));
  auto label = cat("tool=\"", tool, "\"");
  if (!access_point_.empty()) label += cat(",access_point=\"", access_point_, "\"");
  metrics::latency(tool_latency, label).observe(steady_now() - began);
  metrics::counter(tool_failures, label) += outcome.succeeded() ? 0 : 1;
  log::debug(tool, " ended with ", outcome.code, " after ", (steady_now() - began) / 1ms, " ms");
  co_return outcome;
}

task<result<strings>> client::list_schedds() {
  strings arguments{"-schedd", "-autoformat", "Name"};
  io::run_options options{.limit = 5s};
  const auto outcome = co_await execute("condor_status", std::move(arguments), std::move(options));
  if (outcome.succeeded()) co_return split(valid_utf8(outcome.output), "\r\n");
  auto printed = failure_text(outcome);
  auto cause = co_await explain("condor_status", std::move(printed));
  co_return fail(std::move(cause));
}

task<std::string> client::explain(std::string tool, std::string printed) {
  const auto found = symptom_of(printed);
  tool_failure failure{
      .tool = std::move(tool), .printed = std::move(printed), .settings = settings_, .access_point = access_point_};
  if (found == symptom::unauthenticated || found == symptom::unauthorized)
    co_await io::offload_reading([&] { failure.credential_error = check_credential(failure.settings, wall_now()); });
  const bool asks_for_schedds =
      found == symptom::schedd_not_located && is_found_by_name(failure.settings) && failure.tool != "condor_status";
  if (asks_for_schedds) failure.schedds = co_await list_schedds();
  co_return diagnose(failure);
}

task<result<std::string>> client::run(std::string tool, strings arguments, io::run_options options) {
  auto outcome = co_await execute(tool, std::move(arguments), std::move(options));
  if (outcome.succeeded()) co_return std::move(outcome.output);
  const auto printed = failure_text(outcome);
  log::debug(tool, " printed: ", summary_of(printed));
  const bool refused = outcome.code < 127 && !is_outage(printed) && !is_refused_credential(printed);
  auto message = co_await explain(tool, printed);
  if (tool == "condor_submit" && has_failed_before_the_queue(printed)) message.insert(0, nothing_submitted);
  co_return fail(std::move(message), refused ? fault::rejected : fault::unavailable);
}

task<result<>> client::query(std::string tool, strings arguments, strings attributes, ad_sink sink, duration limit) {
  arguments.insert(arguments.end(), {"-json", "-attributes", join(attributes, ",")});
  ad_reader reader(std::move(sink));
  io::run_options options{.limit = limit, .output_limit = std::size_t{1} << 30};
  options.on_output = [&reader](std::string_view bytes) { reader.feed(bytes); };
  const auto outcome = co_await run(tool, std::move(arguments), std::move(options));
  if (outcome && !reader.complete()) co_return fail(tool + " did not print a list of ads in JSON");
  co_return without_output(outcome);
}

task<result<>> client::slots(strings attributes, ad_sink sink) {
  return query("condor_status", {}, std::move(attributes), std::move(sink), 45s);
}

task<result<>> client::slots_where(std::string constraint, strings attributes, ad_sink sink) {
  return query("condor_status", {"-constraint", std::move(constraint)}, std::move(attributes), std::move(sink), 45s);
}

task<result<std::string>> client::slots_as_text(strings attributes) {
  attributes.insert(attributes.begin(), "-autoformat");
  return run("condor_status", std::move(attributes), {.limit = 45s, .output_limit = 32 << 20});
}

task<result<bool>> client::has_job_router() {
  strings arguments{"-subsystem", "Job_Router", "-autoformat", "Name"};
  const auto names = co_await run("condor_status", std::move(arguments), {.limit = 5s});
  co_return names.transform([](const std::string& text) { return !trim(text).empty(); });
}

task<result<>> client::queue(std::string constraint, strings attributes, ad_sink sink) {
  return query("condor_q", addressed({"-allusers", "-constraint", std::move(constraint)}), std::move(attributes),
               std::move(sink), 30s);
}

task<result<>> client::factories(std::string constraint, strings attributes, ad_sink sink) {
  auto arguments = addressed({"-allusers", "-factory", "-constraint", std::move(constraint)});
  return query("condor_q", std::move(arguments), std::move(attributes), std::move(sink), 30s);
}

task<result<>> client::history(std::string constraint, strings attributes, std::size_t matches, ad_sink sink) {
  auto arguments = addressed({"-constraint", std::move(constraint), "-match", cat(matches), "-scanlimit", "200000"});
  auto outcome = co_await query("condor_history", std::move(arguments), std::move(attributes), std::move(sink), 60s);
  if (!outcome && keeps_no_history(outcome.error().message)) co_return result<>();
  co_return outcome;
}

task<result<>> client::ping_for_write() {
  auto arguments = addressed({"-type", "schedd", "-verbose", "WRITE"});
  co_return without_output(co_await run("condor_ping", std::move(arguments), {}));
}

task<result<strings>> client::submit(std::string description, std::size_t count, bool spool) {
  strings arguments{"-terse", "-"};
  if (spool) arguments.insert(arguments.begin(), "-spool");
  if (remote())
    arguments.insert(arguments.begin(), {"-pool", settings_.collector_host, "-remote", settings_.schedd_host});
  // Each spooled job may bring a runner of its own. The limit allows for 1 MB/s.
  const duration limit = spool ? 300s + 8s * static_cast<int>(count) : 60s;
  io::run_options options{.limit = limit, .input = std::move(description)};
  const auto printed = co_await run("condor_submit", std::move(arguments), std::move(options));
  co_return printed.and_then([count](const std::string& text) { return read_job_ids(text, count); });
}

task<result<>> client::remove(strings which, std::string reason) {
  which.insert(which.begin(), {"-reason", std::move(reason)});
  co_return without_output(co_await run("condor_rm", addressed(std::move(which)), {}));
}

task<result<>> client::release(strings jobs) {
  co_return without_output(co_await run("condor_release", addressed(std::move(jobs)), {}));
}

task<result<>> client::set_attribute(std::string constraint, std::string name, std::string value) {
  auto arguments =
      addressed({"-forward", "-constraint", std::move(constraint), std::move(name), cat("\"", value, "\"")});
  co_return without_output(co_await run("condor_qedit", std::move(arguments), {}));
}

task<result<>> client::edit(std::string constraint, string_map expressions) {
  strings arguments{"-constraint", std::move(constraint)};
  for (const auto& [name, expression] : expressions) arguments.insert(arguments.end(), {name, expression});
  co_return without_output(co_await run("condor_qedit", addressed(std::move(arguments)), {}));
}

task<result<>> client::tail(std::string job, std::string file, std::size_t bytes,
                            std::function<void(std::string_view)> sink) {
  auto arguments = addressed({"-maxbytes", cat(bytes), "-no-stdout", std::move(job), std::move(file)});
  // Where there is nothing to read, condor_tail retries for ever. The limit allows for 1 MB/s.
  io::run_options options{.limit = 5s + 1us * bytes, .output_limit = bytes + 4096, .on_output = std::move(sink)};
  co_return without_output(co_await run("condor_tail", std::move(arguments), std::move(options)));
}

task<result<>> client::fetch_output(strings jobs) {
  auto arguments = addressed(std::move(jobs));
  io::run_options options{.limit = 300s};
  co_return without_output(co_await run("condor_transfer_data", std::move(arguments), std::move(options)));
}

}  // namespace interlink::condor
