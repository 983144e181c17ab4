#pragma once

#include <map>

#include "os/loop.hpp"
#include "runner/image_config.hpp"
#include "runner/job.hpp"

namespace interlink::runner {

struct image {
  std::string path;  // a sandbox or a SIF file that this machine can run
  image_config config;
};

/// Fetches and converts each of the pod's images once, and with ImageCacheFolder once for all of the user's jobs.
class image_store {
 public:
  explicit image_store(const job& self) : job_(&self) {}

  /// `progress` is told of each slow step. After a failure, the next call tries again.
  task<result<image>> get(std::string source, std::string runtime, std::function<void(std::string)> progress);

 private:
  task<result<image>> prepare(std::string source, std::string runtime, std::function<void(std::string)> progress);
  /// Runs `build` unless `target` exists, under a lock that other jobs respect.
  task<result<>> build_once(std::string runtime, std::string source, std::string target, bool sandbox);
  [[nodiscard]] result<std::string> shelf_for(const std::string& source) const;

  const job* job_;
  std::map<std::string, image> ready_;
};

}  // namespace interlink::runner
