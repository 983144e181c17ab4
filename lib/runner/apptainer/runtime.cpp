#include "runner/apptainer/runtime.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/io/files.hpp"
#include "common/io/system.hpp"

namespace interlink::runner {
namespace {

/// --mount takes a line of CSV, which unlike --bind can carry commas and colons.
std::string mount_option(const bind& each) {
  const auto cell = [](const std::string& text) { return cat("\"", replace_all(text, "\"", "\"\""), "\""); };
  return cat("type=bind,", cell("source=" + each.source), ",", cell("destination=" + each.target),
             each.read_only ? ",ro" : "");
}

strings usual_runtime_places() {
  strings places;
  if (const auto programs = os::variable("_CONDOR_BIN"); !programs.empty())
    places = {programs + "/../libexec/apptainer", programs + "/../libexec/condor/apptainer"};
  places.emplace_back("/usr/libexec/condor/apptainer");
  places.emplace_back("/cvmfs/oasis.opensciencegrid.org/mis/apptainer/current/bin/apptainer");
  return places;
}

void claim_folder(const container_launch& launch, const std::string& path) {
  std::string walked;
  for (const auto& name : split(os::resolve_inside(launch.image, path).value_or(""), "/")) {
    walked += "/" + name;
    struct stat original{};
    original.st_mode = S_IFDIR | (name == "tmp" ? 01777 : 0755);
    lstat((launch.image + walked).c_str(), &original);
    if (!S_ISDIR(original.st_mode)) return;
    const auto copy = cat(launch.folder, "/upper", walked);
    if (os::make_folders(copy, 0755)) chmod(copy.c_str(), (original.st_mode & 01777) | 0700);
  }
}

/// The layer is ours to choose. Apptainer's --compat would put a small one in memory in its place.
strings without_layer_options(const strings& options) {
  strings kept;
  for (const auto& option : options) {
    if (option == "--compat") kept.insert(kept.end(), {"--no-eval", "--no-umask"});
    if (option != "--compat" && option != "--writable-tmpfs") kept.push_back(option);
  }
  return kept;
}

strings layer_options(const container_launch& launch) {
  const auto writable = launch.mode.writable;
  if (writable == layer::disk) return {"--no-mount", "home,cwd,tmp", "--overlay", launch.folder};
  if (writable == layer::memory) return {"--no-mount", "home,cwd", "--workdir", launch.folder, "--writable-tmpfs"};
  if (writable == layer::none && !launch.read_only_root) return {"--no-mount", "home,cwd", "--workdir", launch.folder};
  strings words{"--no-mount", "home,cwd,tmp"};
  if (writable != layer::own) return words;
  words.insert(words.end(), {"--mount", mount_option({launch.folder, container::layer_path})});
  if (lower_layer_of(launch) == container::image_path)
    words.insert(words.end(), {"--mount", mount_option({launch.image, container::image_path, true})});
  return words;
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
  for (const auto& place : usual_runtime_places()) {
    if (access(place.c_str(), X_OK) == 0 && !os::is_folder(place)) return place;
  }
  return fail(cat("neither apptainer nor singularity is on the PATH of jobs on ", os::host_name(),
                  ", in HTCondor's libexec or in CVMFS; install one, or set SingularityPath"));
}

std::string variable_prefix(const std::string& program) {
  return os::real_path(program).value_or("").ends_with("singularity") ? "SINGULARITY_" : "APPTAINER_";
}

os::command runtime_command(const job& self, const std::string& program, strings arguments) {
  arguments.insert(arguments.begin(), {program, "--silent"});
  os::command call{.arguments = std::move(arguments), .folder = self.folder};
  // A runtime from a conda or Spack prefix has its SquashFS tools beside it.
  call.environment.push_back(cat("PATH=", os::variable("PATH"), ":", os::parent_of(program)));
  for (const std::string_view name : {"CACHEDIR", "TMPDIR"}) {
    const bool site_has_set_it = !os::variable(cat("APPTAINER_", name).c_str()).empty() ||
                                 !os::variable(cat("SINGULARITY_", name).c_str()).empty();
    const auto folder = self.work(lowercase(name));
    if (!site_has_set_it && os::make_folders(folder))
      call.environment.push_back(cat(variable_prefix(program), name, "=", folder));
  }
  return call;
}

void forget_outer_container(const job& self) {
  for (const std::string_view prefix : {"APPTAINER_", "SINGULARITY_"}) {
    for (const std::string_view setting : {"BIND", "BINDPATH", "MOUNT", "FUSEMOUNT", "HOME", "OVERLAY", "OVERLAYIMAGE",
                                           "SCRATCH", "SCRATCHDIR", "WORKDIR"}) {
      const auto name = cat(prefix, setting);
      const bool is_the_sites = self.submitted_environment.contains(cat(name, "=", os::variable(name.c_str())));
      if (!is_the_sites) unsetenv(name.c_str());
    }
  }
}

std::vector<launch_mode> launch_modes(bool has_namespaces, bool read_only_root) {
  std::vector<launch_mode> modes;
  for (const bool pid_namespace : {true, false}) {
    if (has_namespaces) modes.push_back({layer::own, pid_namespace});
    if (!read_only_root) modes.insert(modes.end(), {{layer::disk, pid_namespace}, {layer::memory, pid_namespace}});
    modes.push_back({layer::none, pid_namespace});
  }
  return modes;
}

strings notices_for(launch_mode mode, bool read_only_root) {
  strings notices;
  if (!mode.pid_namespace) notices.emplace_back("containers see the machine's processes, for want of a PID namespace");
  if (mode.writable == layer::disk)
    notices.emplace_back("the writable layer is the runtime's, in which renaming or replacing a folder may fail");
  if (mode.writable == layer::memory)
    notices.emplace_back("the writable layer is the runtime's small one in memory, for want of an overlay on the disk");
  if (mode.writable == layer::none && !read_only_root)
    notices.emplace_back("only /tmp, /var/tmp and the volumes are writable, for want of an overlay");
  return notices;
}

void claim_folders(const container_launch& launch, const std::string& working_dir) {
  // A SIF cannot be looked into from here.
  if (!os::is_folder(launch.image)) return claim_folder(launch, "tmp");
  for (const auto& path : strings{"tmp", "var/tmp", "run", "etc", working_dir}) claim_folder(launch, path);
  for (const auto& each : launch.binds) {
    const bool is_in_the_image = !each.target.starts_with("/dev/") && !each.target.starts_with(container::toolbox);
    if (is_in_the_image) claim_folder(launch, os::parent_of(each.target));
  }
}

std::string lower_layer_of(const container_launch& launch) {
  const auto adds_an_overlay = [](const std::string& option) {
    return option == "-o" || option.starts_with("--overlay");
  };
  const bool root_is_the_folder = os::is_folder(launch.image) && std::ranges::none_of(launch.options, adds_an_overlay);
  return root_is_the_folder ? container::image_path : "/";
}

strings exec_arguments(const container_launch& launch, const std::string& runner) {
  strings words{"exec", "--no-init", "--pwd", "/"};
  const auto add = [&words](const strings& more) { words.insert(words.end(), more.begin(), more.end()); };
  add(launch.mode.pid_namespace ? strings{"--containall"} : strings{"--contain", "--cleanenv"});
  if (!launch.hostname.empty() && launch.mode.pid_namespace) add({"--hostname", launch.hostname});
  add(layer_options(launch));
  add({"--mount", mount_option({runner, container::shim_path, true})});
  for (const auto& each : launch.binds) add({"--mount", mount_option(each)});
  add(without_layer_options(launch.options));
  add({launch.image, container::shim_path, "shim"});
  return words;
}

task<result<>> try_runtime(const job* self, std::string program, std::string image) {
  container_launch launch{.image = std::move(image), .folder = self->work("trial/run")};
  if (launch.image.empty()) launch.image = self->work("trial/image");
  for (const auto* folder :
       {"run", "image/dev", "image/etc", "image/proc", "image/sys", "image/tmp", "image/var/tmp"}) {
    if (const auto made = os::make_folders(self->work(cat("trial/", folder))); !made) co_return made;
  }
  std::string first_complaint;
  for (const bool pid_namespace : {true, false}) {
    launch.mode = {layer::none, pid_namespace};
    auto arguments = exec_arguments(launch, os::own_program());
    arguments.back() = "--help";
    os::run_options options{.limit = 60s};
    const auto trial = co_await os::run_command(runtime_command(*self, program, arguments), std::move(options));
    if (trial.succeeded()) co_return result<>();
    if (first_complaint.empty()) first_complaint = trial.complaint();
  }
  co_return fail(cat(program, " cannot start a container: ", first_complaint));
}

}  // namespace interlink::runner
