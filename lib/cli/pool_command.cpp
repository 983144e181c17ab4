#include "cli/pool_command.hpp"

#include "cli/pool/ensure.hpp"
#include "cli/pool/manifests.hpp"
#include "cli/pool/yaml_text.hpp"
#include "cli/terminal.hpp"
#include "common/io/files.hpp"
#include "daemon/config/yaml.hpp"

namespace interlink::cli {
namespace {

result<pool::spec> load_pool_spec(const pool_request& options) {
  const auto& path = options.spec_file;
  const auto text = path.empty() ? result<std::string>() : io::read_file(path, config::max_yaml_bytes);
  if (!text) return std::unexpected(text.error());
  return pool::parse_spec(*text, path, options.flags);
}

void print_step(std::string_view line) { print(cat(line, "\n")); }

}  // namespace

int print_pool_manifests(const pool_request& options) {
  const auto wanted = load_pool_spec(options);
  if (!wanted) return report_failure(wanted.error().message);
  print(cat("# The pods also need the Secret ", wanted->name,
            ", which `interlink-htcondor pool ensure --secret-only` makes.\n"));
  for (const auto& object : pool::manifests(*wanted)) print("---\n" + pool::to_yaml(object));
  return 0;
}

int ensure_pool(const pool_request& options) {
  const auto wanted = load_pool_spec(options);
  if (!wanted) return report_failure(wanted.error().message);
  auto outcome = io::run(options.secret_only ? pool::ensure_secret(&*wanted, print_step)
                                             : pool::ensure(&*wanted, options.discard_queue, print_step));
  if (outcome && options.wait) {
    outcome = io::run(pool::wait_until_ready(&*wanted, options.timeout_seconds * 1s, print_step));
  }
  if (!outcome) return report_failure(outcome.error().message);
  print(cat("the daemon's flags: --collector-host ", pool::collector_host(*wanted), " --schedd-host ",
            pool::schedd_name(*wanted), " --token-file FILE\n", "FILE is the key `token` of the Secret ", wanted->name,
            "\n"));
  return 0;
}

}  // namespace interlink::cli
