#include "cli/main.hpp"

#include <CLI/CLI.hpp>
#include <csignal>

#include "cli/serve.hpp"

namespace interlink::cli {
namespace {

constexpr int usage_error = 2;

void add_daemon_flags(CLI::App& command, config::flags& flags) {
  command.add_option("--config", flags.file, "The config file (default: ./SidecarConfig.yaml, if there is one)")
      ->type_name("FILE");
  command
      .add_option_function<int>(
          "--port", [&flags](int port) { flags.port = port; }, "The daemon's port, over SIDECARPORT and SidecarPort")
      ->check(CLI::Range(0, 65535).description(""))
      ->type_name("PORT");
}

void add_htcondor_flags(CLI::App& command, config::htcondor_settings& pool) {
  const auto add = [&](const char* name, const char* type, std::string& target, const char* help) {
    command.add_option(name, target, help)->type_name(type)->group("HTCondor");
  };
  add("--condor-config", "FILE", pool.config_file, "HTCondor's configuration (CONDOR_CONFIG)");
  add("--collector-host", "HOST", pool.collector_host, "The pool's collector");
  add("--schedd-host", "NAME", pool.schedd_host, "A remote schedd; with --collector-host, jobs are spooled to it");
  add("--schedd-name", "NAME", pool.schedd_name, "The schedd's name (SCHEDD_NAME)");
  add("--auth-method", "LIST", pool.auth_method, "Authentication methods, such as IDTOKENS, SCITOKENS or SSL");
  add("--token-file", "FILE", pool.token_file, "An HTCondor IDTOKEN");
  add("--bearer-token-file", "FILE", pool.bearer_token_file, "A SciToken or WLCG token");
  add("--cadir", "FOLDER", pool.ca_folder, "The trusted certificate authorities, for SSL");
  add("--certfile", "FILE", pool.certificate_file, "The client's certificate, for SSL");
  add("--keyfile", "FILE", pool.key_file, "The client's key, for SSL");
  add("--proxy", "FILE", pool.proxy_file, "An X.509 proxy");
  add("--debug", "LEVEL", pool.tool_debug, "The tools' debug level (TOOL_DEBUG)");
}

void add_serve_flags(CLI::App& command, serve_options& options) {
  add_daemon_flags(command, options.flags);
  command.add_flag("--personal-pool", options.personal_pool,
                   "Run jobs on a one-machine pool that ends with the daemon");
  command.add_flag("--dummy-job", "Accepted for the Python plugin's sake, and unused");
  add_htcondor_flags(command, options.flags.htcondor);
}

}  // namespace

int main(int argc, char** argv) {
  (void)std::signal(SIGPIPE, SIG_IGN);
  CLI::App app("Runs Kubernetes pods as HTCondor jobs, as a plugin of interLink.", "interlink-htcondor");
  app.set_version_flag("--version", "interlink-htcondor " INTERLINK_VERSION);
  app.option_defaults()->take_last();
  app.require_subcommand(0, 1);

  serve_options serving;
  add_serve_flags(app, serving);
  add_serve_flags(*app.add_subcommand("serve", "Run the daemon (the default)"), serving);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& problem) {
    return app.exit(problem) == 0 ? 0 : usage_error;
  }
  return serve(serving);
}

}  // namespace interlink::cli
