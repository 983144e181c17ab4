#pragma once

#include "condor/ads.hpp"
#include "os/child.hpp"
#include "settings/settings.hpp"

namespace interlink::condor {

enum class removal : std::uint8_t {
  plain,
  if_spooling,  // only those that are still on the spooling hold when the schedd comes to it
  forced,       // takes jobs that are already removed out of the queue
};

/// Runs HTCondor's tools, each with a deadline. A failure carries the tool's own words: as `fault::refused` if HTCondor
/// said no, and as `fault::unavailable` if the tool did not start, finish or reach its daemon.
/// After a failed query, the ads that reached the sink are only a part and must be dropped.
class client {
 public:
  /// Tools run in `folder`, and keep their copy of a token below it.
  client(config::htcondor_settings settings, std::string folder);

  [[nodiscard]] bool remote() const { return settings_.remote(); }
  /// The NAME=VALUE settings with which the tools reach the pool.
  [[nodiscard]] const strings& environment() const { return environment_; }
  /// Why the configured credential cannot be used: its file is missing, or it has expired. Nothing if all is well.
  [[nodiscard]] std::optional<std::string> credential_problem() const;

  /// `condor_status -json`, projected.
  task<result<>> slots(strings attributes, ad_sink sink);
  /// `condor_status -autoformat`: a line for each slot.
  task<result<std::string>> slots_as_text(strings attributes);
  task<result<>> queue(std::string constraint, strings attributes, ad_sink sink);
  /// At most `matches` ads, newest first. A schedd that keeps no history has none.
  task<result<>> history(std::string constraint, strings attributes, std::size_t matches, ad_sink sink);

  /// Returns the ids of the `count` jobs, in order. After a failure the jobs may exist all the same.
  task<result<strings>> submit(std::string description, std::size_t count);
  task<result<>> remove(strings jobs, std::string reason, removal how);
  task<result<>> release(strings jobs);
  /// Sets a string attribute, and has it forwarded to the running job. `word` needs no escaping.
  task<result<>> set_attribute(std::string job, std::string name, std::string word);
  /// The last bytes of a running job's output file, piece by piece.
  task<result<>> tail(std::string job, std::string file, std::size_t bytes, std::function<void(std::string_view)> sink);
  /// Brings a spooled job's output to the folder that it was submitted from.
  task<result<>> fetch_output(std::string job);

 private:
  task<result<std::string>> run(std::string tool, strings arguments, os::run_options options);
  task<result<>> query(std::string tool, strings arguments, strings attributes, ad_sink sink, duration limit);
  [[nodiscard]] strings addressed(strings arguments) const;
  void refresh_token();

  config::htcondor_settings settings_;
  std::string folder_;
  strings environment_;
  std::string token_;
};

}  // namespace interlink::condor
