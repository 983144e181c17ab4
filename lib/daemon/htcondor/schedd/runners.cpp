#include "daemon/htcondor/schedd/runners.hpp"

#include <algorithm>
#include <set>

#include "common/io/files.hpp"
#include "daemon/config/architecture.hpp"

namespace interlink::schedd {
namespace {

/// The settings under which a runner is sent along.
std::vector<const config::job_settings*> senders(const config::settings& config) {
  std::vector all{&config.job};
  for (const auto& [name, flavor] : config.flavors) all.push_back(&flavor);
  std::erase_if(all, [](const config::job_settings* job) { return !job->runner_path.empty(); });
  return all;
}

result<std::string> bundle_of(const std::string& runner) {
  constexpr std::size_t script_size = 1024;
  constexpr std::size_t largest_runner = 256 << 20;
  std::string script = "#!/bin/sh\ncase $(uname -m) in\n";
  std::string programs;
  for (const auto& each : config::architectures) {
    const auto program = io::read_file(runner + runner_suffix(each.name), largest_runner);
    if (!program) return program;
    script += cat(each.name, ") set -- ", script_size + programs.size() + 1, " ", program->size(), " ;;\n");
    programs += *program;
  }
  script +=
      "*) echo \"there is no runner for $(uname -m)\" >&2; exit 125 ;;\n"
      "esac\n"
      "tail -c \"+$1\" \"$0\" | head -c \"$2\" >interlink-pod-runner && chmod +x interlink-pod-runner &&\n"
      "exec ./interlink-pod-runner\n"
      "exit 125\n";
  script.resize(script_size, '\n');
  return script + programs;
}

}  // namespace

std::string runner_suffix(std::string_view architecture) {
  return architecture == config::own_architecture.name ? "" : cat(".", architecture);
}

result<strings> runners_to_send(const config::settings& config, const std::string& runner) {
  std::set<std::string> files;
  for (const auto* job : senders(config)) {
    if (job->architectures.empty()) files.insert(runner);
    for (const auto& name : job->architectures) files.insert(runner + runner_suffix(name));
  }
  for (const auto& file : files) {
    if (io::exists(file)) continue;
    return fail(
        cat(file, " is missing; it belongs beside the daemon", file == runner ? "" : ", for Job.Architectures"));
  }
  return strings(files.begin(), files.end());
}

result<> provide_runners(const config::settings& config, const std::string& runner, const std::string& directory) {
  if (const auto files = runners_to_send(config, runner); !files) return std::unexpected(files.error());
  const auto is_mixed = [](const config::job_settings* job) { return job->architectures.size() > 1; };
  if (std::ranges::none_of(senders(config), is_mixed)) return {};
  const auto path = cat(directory, "/", runner_bundle);
  return bundle_of(runner).and_then([&](const std::string& bundle) -> result<> {
    // A full disk is not to stop a start that has nothing new to write.
    if (io::read_file(path, bundle.size()) == bundle) return {};
    return io::replace_file(path, bundle);
  });
}

}  // namespace interlink::schedd
