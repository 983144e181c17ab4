#pragma once

#include "common/io/child.hpp"
#include "runner/htcondor/job.hpp"
#include "runner/lifecycle/launch_mode.hpp"
#include "runner/volumes/volumes.hpp"

/// Finding Apptainer, and its command line.
namespace interlink::runner {

/// A path as it is. For a name: whichever of Apptainer and Singularity is on PATH, that name first, or else the one
/// that comes with HTCondor, or the OSG's in CVMFS.
result<std::string> find_runtime(const std::string& name);
/// APPTAINER_ or SINGULARITY_, whichever this runtime's variables start with.
std::string variable_prefix(const std::string& program);
/// A call of the runtime that keeps its cache and temporary files in the job's directory, unless the site has set them.
io::command runtime_command(const job& self, const std::string& program, strings arguments);
/// Unsets the variables through which a container around the job would pass its own mounts on to the pod's. Those
/// that the job's submit description sets are the site's, and stay.
void forget_outer_container(const job& self);

/// What the runtime's command line is made from.
struct container_launch {
  std::string image;
  std::string directory;  // empty and this run's own
  lifecycle::launch_mode mode;
  bool read_only_root = false;
  bool has_pods_ipc = false;         // the runtime is started in the pod's IPC namespace, and is to make no other
  bool joins_pid_namespace = false;  // the shim does, which it could not from within one of the runtime's
  std::string hostname;              // if the runtime is to set it
  std::vector<bind> binds;
  strings options;
};

/// Puts the directories that will be written to into the layer. In an image that belongs to another user, as those in
/// CVMFS do, the kernel cannot copy a directory there itself, even one that is open to all.
void claim_directories(const container_launch& launch, const std::string& working_dir);
/// The directory inside the container over which the shim is to lay its own layer.
std::string lower_layer_of(const container_launch& launch);

/// The arguments that start the shim in a container. None of the pod's variables or commands is among them.
strings exec_arguments(const container_launch& launch, const std::string& runner);
/// Runs this program in `image`, or in an empty one, with none of the pod's options. A runtime can be there and yet
/// start nothing, as on a machine without user namespaces.
task<result<>> try_runtime(const job* self, std::string program, std::string image);

}  // namespace interlink::runner
