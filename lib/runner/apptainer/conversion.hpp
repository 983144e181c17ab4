#pragma once

#include "common/io/loop.hpp"
#include "runner/htcondor/job.hpp"

/// The programs that turn a source into what a directory of the image cache holds (image/pull.hpp). Each of them works
/// in little memory, since it runs within the pod's.
namespace interlink::runner {

inline constexpr const char* sif_name = "/image.sif";

/// The input of one of them.
struct conversion {
  const job* self;
  std::string runtime;
  std::string source;
  std::string login;
  std::string directory;
  std::int64_t disk_limit = 0;                    // for `directory`, in bytes
  std::function<void(std::string_view)> on_wait;  // why a pull waits to try again; empty when it goes on
  bool is_volume = false;
};

/// From a registry, by this program. `source` is a name with a digest. Fails with `fault::timed_out` if the registry
/// failed in the middle, and went on failing for the plan's whole timeout.
task<result<>> pull_image(conversion work);
/// From any source of OCI images that the runtime knows.
task<result<>> unpack_with_runtime(conversion work);
/// From a source of SIF files, to `sif_name`.
task<result<>> download_sif(conversion work);
/// From a local SIF or SquashFS file.
task<result<>> unpack_sif(conversion work, std::optional<std::uint64_t> squashfs_offset);

/// Whether the machine has settings for pulls, such as mirrors or logins of its own, that only the runtime reads.
bool runtime_must_pull(bool has_login);

}  // namespace interlink::runner
