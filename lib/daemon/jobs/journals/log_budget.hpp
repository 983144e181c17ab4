#pragma once

#include "common/io/loop.hpp"
#include "daemon/config/settings.hpp"
#include "daemon/jobs/journals/journal_file.hpp"

namespace interlink::transport {

/// Keeps all journals together under MaxTotalLogSize, by dropping the oldest output of the largest.
class log_budget {
 public:
  log_budget(const config::settings& site, std::string folder) : site_(&site), folder_(std::move(folder)) {}

  void start() {
    os::supervise("the bound on all logs", [this] { return keep(); });
  }
  void note(const journal_reading& found);

 private:
  task<> keep();

  const config::settings* site_;
  std::string folder_;
  std::uint64_t at_most_ = UINT64_MAX / 2;  // the last total, and all growth since
  bool has_warned_ = false;
  os::bell grown_;
};

/// The largest size to which the larger ones can be cut, so that all of `sizes` together fit in `limit`.
std::uint64_t fair_share(std::vector<std::uint64_t> sizes, std::uint64_t limit);

}  // namespace interlink::transport
