#pragma once

#include "os/child.hpp"
#include "runner/job.hpp"
#include "runner/volumes.hpp"

/// Apptainer's command line.
namespace interlink::runner {

/// A path as it is; for a name, whichever of Apptainer and Singularity is installed, that name first.
result<std::string> find_runtime(const std::string& name);
/// A call of the runtime that keeps its cache and temporary files in the job's folder, unless the site has set them.
os::command runtime_command(const job& self, const std::string& program, strings arguments);

/// What a container may write to, best first. Not every machine allows the better ones.
enum class layer : std::uint8_t { disk, memory, none };

struct container_launch {
  std::string image;
  std::string folder;  // empty and this run's own
  layer writable = layer::disk;
  std::vector<bind> binds;
  strings options;
};

/// Puts the folders that programs expect to write to into the disk layer. In an image that belongs to another user,
/// as those in CVMFS do, the kernel cannot copy a folder there itself, even one that is open to all.
void claim_folders(const container_launch& launch, const std::string& working_dir);

/// The arguments that start the shim in a container. None of the pod's variables or commands is among them.
strings exec_arguments(const container_launch& launch, const std::string& runner);

}  // namespace interlink::runner
