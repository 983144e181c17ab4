#pragma once

#include "common/io/task_group.hpp"
#include "daemon/config/settings.hpp"
#include "daemon/jobs/journals/journal_file.hpp"

namespace interlink::journals {

/// Keeps all journals together under MaxTotalLogSize, by dropping the oldest output of the largest.
class log_budget {
 public:
  log_budget(const config::settings& config, std::string directory)
      : config_(&config), directory_(std::move(directory)) {}

  void start(io::task_group& tasks) {
    tasks.supervise("the bound on all logs", [this] { return enforce(); });
  }
  void record_growth(const journal_update& found);

 private:
  task<> enforce();

  const config::settings* config_;
  std::string directory_;
  std::uint64_t upper_bound_ = UINT64_MAX / 2;  // the last total, and all growth since
  bool has_warned_ = false;
  io::auto_reset_event grown_;
};

/// The largest size to which the larger ones can be cut, so that all of `sizes` together fit in `limit`.
std::uint64_t fair_share(std::vector<std::uint64_t> sizes, std::uint64_t limit);

}  // namespace interlink::journals
