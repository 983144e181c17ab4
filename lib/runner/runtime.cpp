#include "runner/runtime.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "os/files.hpp"
#include "os/system.hpp"

namespace interlink::runner {
namespace {

/// --mount takes a line of CSV, which unlike --bind can carry commas and colons.
std::string mount_option(const bind& each) {
  const auto cell = [](const std::string& text) { return cat("\"", replace_all(text, "\"", "\"\""), "\""); };
  return cat("type=bind,", cell("source=" + each.source), ",", cell("destination=" + each.target),
             each.read_only ? ",ro" : "");
}

}  // namespace

result<std::string> find_runtime(const std::string& name) {
  if (name.contains('/')) {
    if (access(name.c_str(), X_OK) == 0) return name;
    return fail(cat("the container runtime ", name, " (SingularityPath) is not on ", os::host_name()));
  }
  for (const auto& candidate : {name, std::string("apptainer"), std::string("singularity")}) {
    if (auto found = os::find_program(candidate)) return found;
  }
  return fail(cat("neither apptainer nor singularity is on the PATH of jobs on ", os::host_name(),
                  "; install one, or set SingularityPath"));
}

os::command runtime_command(const job& self, const std::string& program, strings arguments) {
  arguments.insert(arguments.begin(), {program, "--silent"});
  os::command call{.arguments = std::move(arguments), .folder = self.folder};
  // A runtime from a conda or Spack prefix has its SquashFS tools beside it.
  call.environment.push_back(cat("PATH=", os::variable("PATH"), ":", os::parent_of(program)));
  const std::string_view family =
      os::real_path(program).value_or("").ends_with("singularity") ? "SINGULARITY_" : "APPTAINER_";
  for (const std::string_view name : {"CACHEDIR", "TMPDIR"}) {
    if (!os::variable(cat("APPTAINER_", name).c_str()).empty() ||
        !os::variable(cat("SINGULARITY_", name).c_str()).empty())
      continue;
    const auto folder = self.work(lowercase(name));
    if (os::make_folders(folder)) call.environment.push_back(cat(family, name, "=", folder));
  }
  return call;
}

void claim_folders(const container_launch& launch, const std::string& working_dir) {
  // A SIF cannot be looked into from here.
  const auto paths = os::is_folder(launch.image) ? strings{"tmp", "var/tmp", "run", working_dir} : strings{"tmp"};
  for (const auto& path : paths) {
    std::string walked;
    for (const auto& name : split(path, "/")) {
      walked += "/" + name;
      struct stat original{};
      original.st_mode = S_IFDIR | 0755;
      lstat((launch.image + walked).c_str(), &original);
      // A folder in the layer would hide the image's link.
      if (name == ".." || !S_ISDIR(original.st_mode)) break;
      const auto copy = cat(launch.folder, "/upper", walked);
      if (os::make_folders(copy, 0755)) chmod(copy.c_str(), (original.st_mode & 01777) | 0700);
    }
  }
}

strings exec_arguments(const container_launch& launch, const std::string& runner) {
  const std::string shim = "/.interlink-shim";
  strings words{"exec", "--containall", "--no-init", "--pwd", "/", "--no-mount"};
  if (launch.writable == layer::disk) {
    words.insert(words.end(), {"home,cwd,tmp", "--overlay", launch.folder});
  } else {
    words.insert(words.end(), {"home,cwd", "--workdir", launch.folder});
    if (launch.writable == layer::memory) words.emplace_back("--writable-tmpfs");
  }
  words.insert(words.end(), {"--mount", mount_option({runner, shim, true})});
  for (const auto& each : launch.binds) words.insert(words.end(), {"--mount", mount_option(each)});
  words.insert(words.end(), launch.options.begin(), launch.options.end());
  words.insert(words.end(), {launch.image, shim, "shim"});
  return words;
}

}  // namespace interlink::runner
