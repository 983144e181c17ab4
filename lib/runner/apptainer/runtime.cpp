#include "runner/apptainer/runtime.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/io/files.hpp"
#include "common/io/system.hpp"

namespace interlink::runner {
namespace {

using lifecycle::layer;

/// --mount takes a line of CSV, which unlike --bind can carry commas and colons.
std::string mount_option(const bind& each) {
  const auto cell = [](const std::string& text) { return cat("\"", replace_all(text, "\"", "\"\""), "\""); };
  return cat("type=bind,", cell("source=" + each.source), ",", cell("destination=" + each.target),
             each.read_only ? ",ro" : "");
}

strings usual_runtime_places() {
  strings places;
  if (const auto programs = io::variable("_CONDOR_BIN"); !programs.empty())
    places = {programs + "/../libexec/apptainer", programs + "/../libexec/condor/apptainer"};
  places.emplace_back("/usr/libexec/condor/apptainer");
  places.emplace_back("/cvmfs/oasis.opensciencegrid.org/mis/apptainer/current/bin/apptainer");
  return places;
}

void claim_directory(const container_launch& launch, const std::string& path) {
  std::string walked;
  for (const auto& name : split(io::resolve_inside(launch.image, path).value_or(""), "/")) {
    walked += "/" + name;
    struct stat original{};
    original.st_mode = S_IFDIR | (name == "tmp" ? 01777 : 0755);
    lstat((launch.image + walked).c_str(), &original);
    if (!S_ISDIR(original.st_mode)) return;
    const auto copy = cat(launch.directory, "/upper", walked);
    if (io::make_directories(copy, 0755)) chmod(copy.c_str(), (original.st_mode & 01777) | 0700);
  }
}

/// The layer and the namespaces are ours to choose. Apptainer's --compat would put a small layer in memory, and like
/// --containall give each container an IPC namespace of its own.
strings without_overridden_options(const container_launch& launch) {
  constexpr std::array overridden{"--compat", "--writable-tmpfs", "--containall", "-C"};
  strings filtered;
  for (const auto& option : launch.options) {
    if (launch.joins_pid_namespace && (option == "--pid" || option == "-p")) continue;
    if (option == "--compat") filtered.insert(filtered.end(), {"--no-eval", "--no-umask"});
    if (!std::ranges::contains(overridden, option)) filtered.push_back(option);
  }
  return filtered;
}

strings layer_options(const container_launch& launch) {
  const auto writable = launch.mode.writable;
  if (writable == layer::disk) return {"--no-mount", "home,cwd,tmp", "--overlay", launch.directory};
  if (writable == layer::memory) return {"--no-mount", "home,cwd", "--workdir", launch.directory, "--writable-tmpfs"};
  if (writable == layer::none && !launch.read_only_root)
    return {"--no-mount", "home,cwd", "--workdir", launch.directory};
  strings arguments{"--no-mount", "home,cwd,tmp"};
  if (writable != layer::own) return arguments;
  arguments.insert(arguments.end(), {"--mount", mount_option({launch.directory, shim::layer_path})});
  if (lower_layer_of(launch) == shim::image_path)
    arguments.insert(arguments.end(), {"--mount", mount_option({launch.image, shim::image_path, true})});
  return arguments;
}

}  // namespace

result<std::string> find_runtime(const std::string& name) {
  if (name.contains('/')) {
    if (access(name.c_str(), X_OK) == 0) return name;
    return fail(cat("the container runtime ", name, " (SingularityPath) is not on ", io::host_name()));
  }
  for (const auto& candidate : {name, std::string("apptainer"), std::string("singularity")}) {
    if (auto found = io::find_program(candidate)) return found;
  }
  for (const auto& place : usual_runtime_places()) {
    if (access(place.c_str(), X_OK) == 0 && !io::is_directory(place)) return place;
  }
  return fail(cat("neither apptainer nor singularity is on the PATH of jobs on ", io::host_name(),
                  ", in HTCondor's libexec or in CVMFS; install one, or set SingularityPath"));
}

std::string variable_prefix(const std::string& program) {
  return io::real_path(program).value_or("").ends_with("singularity") ? "SINGULARITY_" : "APPTAINER_";
}

io::command runtime_command(const job& self, const std::string& program, strings arguments) {
  arguments.insert(arguments.begin(), {program, "--silent"});
  io::command command{.arguments = std::move(arguments), .directory = self.directory};
  // A runtime from a conda or Spack prefix has its SquashFS tools beside it.
  command.environment.push_back(cat("PATH=", io::variable("PATH"), ":", io::parent_of(program)));
  for (const std::string_view name : {"CACHEDIR", "TMPDIR"}) {
    const bool is_set_already = !io::variable(cat("APPTAINER_", name).c_str()).empty() ||
                                !io::variable(cat("SINGULARITY_", name).c_str()).empty();
    const auto directory = self.work_path(lowercase(name));
    if (!is_set_already && io::make_directories(directory))
      command.environment.push_back(cat(variable_prefix(program), name, "=", directory));
  }
  return command;
}

void forget_outer_container(const job& self) {
  for (const std::string_view prefix : {"APPTAINER_", "SINGULARITY_"}) {
    for (const std::string_view setting : {"BIND", "BINDPATH", "MOUNT", "FUSEMOUNT", "HOME", "OVERLAY", "OVERLAYIMAGE",
                                           "SCRATCH", "SCRATCHDIR", "WORKDIR"}) {
      const auto name = cat(prefix, setting);
      const bool is_from_submit_file = self.submitted_environment.contains(cat(name, "=", io::variable(name.c_str())));
      if (!is_from_submit_file) unsetenv(name.c_str());
    }
  }
}

void claim_directories(const container_launch& launch, const std::string& working_dir) {
  // A SIF cannot be looked into from here.
  if (!io::is_directory(launch.image)) return claim_directory(launch, "tmp");
  for (const auto& path : strings{"tmp", "var/tmp", "run", "etc", working_dir}) claim_directory(launch, path);
  for (const auto& each : launch.binds) {
    const bool is_in_the_image = !each.target.starts_with("/dev/") && !each.target.starts_with(shim::shim_directory);
    if (is_in_the_image) claim_directory(launch, io::parent_of(each.target));
  }
}

std::string lower_layer_of(const container_launch& launch) {
  const auto adds_an_overlay = [](const std::string& option) {
    return option == "-o" || option.starts_with("--overlay");
  };
  const bool root_is_the_directory =
      io::is_directory(launch.image) && std::ranges::none_of(launch.options, adds_an_overlay);
  return root_is_the_directory ? shim::image_path : "/";
}

strings exec_arguments(const container_launch& launch, const std::string& runner) {
  strings arguments{"exec", "--no-init", "--pwd", "/"};
  const auto add = [&arguments](const strings& more) { arguments.insert(arguments.end(), more.begin(), more.end()); };
  add({"--contain", "--cleanenv"});
  if (launch.mode.pid_namespace && !launch.joins_pid_namespace) add({"--pid"});
  if (launch.mode.pid_namespace && !launch.has_pods_ipc) add({"--ipc"});
  if (!launch.hostname.empty() && launch.mode.pid_namespace) add({"--hostname", launch.hostname});
  add(layer_options(launch));
  add({"--mount", mount_option({runner, shim::shim_path, true})});
  for (const auto& each : launch.binds) add({"--mount", mount_option(each)});
  add(without_overridden_options(launch));
  add({launch.image, shim::shim_path, "shim"});
  return arguments;
}

task<result<>> try_runtime(const job* self, std::string program, std::string image) {
  container_launch launch{.image = std::move(image), .directory = self->work_path("trial/run")};
  if (launch.image.empty()) launch.image = self->work_path("trial/image");
  for (const auto* directory :
       {"run", "image/dev", "image/etc", "image/proc", "image/sys", "image/tmp", "image/var/tmp"}) {
    if (const auto made = io::make_directories(self->work_path(cat("trial/", directory))); !made) co_return made;
  }
  std::string first_error_message;
  for (const bool pid_namespace : {true, false}) {
    launch.mode = {lifecycle::layer::none, pid_namespace};
    auto arguments = exec_arguments(launch, io::own_program());
    arguments.back() = "--help";
    io::run_options options{.limit = 60s};
    const auto trial = co_await io::run_command(runtime_command(*self, program, arguments), std::move(options));
    if (trial.succeeded()) co_return result<>();
    if (first_error_message.empty()) first_error_message = trial.error_message();
  }
  co_return fail(cat(program, " cannot start a container: ", first_error_message));
}

}  // namespace interlink::runner
