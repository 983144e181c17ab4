#pragma once

#include <map>

#include "runner/apptainer/conversion.hpp"
#include "runner/image/cache.hpp"
#include "runner/image/config.hpp"
#include "runner/volumes/checked_path.hpp"

namespace interlink::runner {

/// An image that the runtime can start.
struct local_image {
  std::string path;  // a directory, or a SIF file that this machine can mount
  image::config settings;
  bool has_variables_script = false;  // and `settings.env` has all that it would set
  std::string owners_file;            // see `layer_stack::owners`
  std::string lost_capabilities;      // see `image::capabilities_name`
  std::string id;                     // REGISTRY/REPOSITORY@DIGEST, if that is known
};

/// Brings the pod's images to this machine: once for the job, and with ImageCacheFolder once for all of the user's.
class image_store {
 public:
  using progress = std::function<void(std::string)>;

  explicit image_store(const job& self) : job_(&self) {}

  /// `on_progress` is called at each slow step. The failure is `fault::unavailable` if a later call may succeed, and
  /// `fault::not_found` if imagePullPolicy: Never stands in the way. `may_mount` says that this process is in the
  /// pod's mount namespace.
  task<result<local_image>> get(plan::image_source spec, std::string runtime, bool may_mount, progress on_progress);
  /// The directory with the files of an image volume from a registry. It fails as `get` does.
  task<result<std::string>> get_volume(plan::image_source spec, std::string runtime, progress on_progress);
  /// From the link. They take the place of the plan's from the next `get` on.
  void replace_logins(string_map message) { renewed_logins_ = std::move(message); }
  [[nodiscard]] strings logins_of(const plan::image_source& spec) const;
  /// How long each image took that was not here yet, for the first 64.
  [[nodiscard]] const std::vector<std::uint32_t>& pull_milliseconds() const { return pull_milliseconds_; }

 private:
  /// The arguments of one `get`.
  struct image_request {
    const plan::image_source* spec;
    std::string runtime;
    progress on_progress;
    std::string login;  // the one that is being tried
    bool may_mount = false;
    bool is_volume = false;

    /// The cache's key for a remote name.
    [[nodiscard]] std::string key_for(std::string_view name) const;
  };
  using converter = std::function<task<result<>>(conversion)>;

  task<result<local_image>> from_this_machine(image_request request);
  /// A path for the runtime that goes on leading to the image that was checked at `path`.
  result<std::string> pin(const image_request& request, const std::string& path);
  /// `name` is the path by which other jobs know the file.
  task<result<local_image>> from_sif(image_request request, std::string path, std::string name);
  /// How much disk the next image may take.
  task<std::int64_t> disk_limit() const;
  /// Returns the key of the entry.
  task<result<std::string>> from_remote(image_request request);
  /// Empty if the name, with the request's login, stands for no entry.
  task<std::string> find_in_cache(image_request request);
  /// Fails with `fault::rejected` if another login might succeed.
  task<result<std::string>> pull(image_request request);
  /// Holds the entry until the job ends, and has `convert` make it if it is missing.
  task<result<>> ensure_entry(image_request request, std::string key, std::string source, converter convert);
  task<result<>> hold(std::string key);
  result<> open_cache();

  const job* job_;
  string_map renewed_logins_;  // see `plan::put_logins`
  std::optional<image::cache> cache_;
  std::map<std::string, io::file> held_;      // by key: the locks that keep the job's entries from being evicted
  std::map<std::string, bool> mountable_;     // by a SIF's name
  std::map<std::string, pinned_mount> pins_;  // by a container's name
  io::semaphore unpacking_{1};  // one at a time, so that each image knows what the others have left of the disk
  std::vector<std::uint32_t> pull_milliseconds_;
  std::string this_job_;  // makes a key that no other job has
};

}  // namespace interlink::runner
