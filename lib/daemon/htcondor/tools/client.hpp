#pragma once

#include "common/io/child.hpp"
#include "daemon/config/settings.hpp"
#include "daemon/htcondor/tools/ads.hpp"

namespace interlink::condor {

/// Runs HTCondor's tools, each with a deadline. A failure's message is that of `diagnose`. It is `fault::rejected`
/// if HTCondor said no, and `fault::unavailable` if the tool did not start, finish or reach its daemon, or the
/// credential was refused. After a failed query, the ads that reached the sink are only a part and must be dropped.
class client {
 public:
  /// Tools run in `directory`, and keep their copy of a token below it. The name is for that copy, and for metrics.
  client(config::htcondor_settings settings, std::string directory, std::string access_point = {});
  /// For the tools that start from now on.
  void reconfigure(config::htcondor_settings settings);

  [[nodiscard]] const std::string& access_point() const { return access_point_; }
  [[nodiscard]] const config::htcondor_settings& settings() const { return settings_; }
  [[nodiscard]] bool remote() const { return settings_.remote(); }
  /// The NAME=VALUE settings with which the tools reach the pool.
  [[nodiscard]] const strings& environment() const { return environment_; }

  /// `condor_status -json`, projected.
  task<result<>> slots(strings attributes, ad_sink sink);
  /// The same for some slots. In `constraint`, the slot is MY.
  task<result<>> slots_where(std::string constraint, strings attributes, ad_sink sink);
  /// `condor_status -autoformat`: a line for each slot.
  task<result<std::string>> slots_as_text(strings attributes);
  /// Whether the collector knows of a job router, as that of an HTCondor-CE does.
  task<result<bool>> has_job_router();
  /// Every user's jobs, since a schedd that lets anyone read takes a caller with a bad credential for somebody else.
  task<result<>> queue(std::string constraint, strings attributes, ad_sink sink);
  /// The ads of the clusters whose jobs the schedd makes one by one.
  task<result<>> factories(std::string constraint, strings attributes, ad_sink sink);
  /// At most `matches` ads, newest first. A schedd that keeps no history has none.
  task<result<>> history(std::string constraint, strings attributes, std::size_t matches, ad_sink sink);

  /// Whether the schedd lets this user submit. It changes nothing.
  task<result<>> ping_for_write();

  /// Returns the ids of the `count` jobs, in order. After a failure the jobs may exist all the same.
  task<result<strings>> submit(std::string description, std::size_t count, bool spool);
  /// `which` is condor_rm's own arguments.
  task<result<>> remove(strings which, std::string reason);
  task<result<>> release(strings jobs);
  /// Sets a string attribute, and has it forwarded to the running job. `value` needs no escaping.
  task<result<>> set_attribute(std::string constraint, std::string name, std::string value);
  /// Sets these ClassAd expressions in one transaction.
  task<result<>> edit(std::string constraint, string_map expressions);
  /// The last bytes of a running job's output file, in chunks.
  task<result<>> tail(std::string job, std::string file, std::size_t bytes, std::function<void(std::string_view)> sink);
  /// Brings spooled jobs' output to the directories that they were submitted from.
  task<result<>> fetch_output(strings jobs);

 private:
  task<io::finished_command> execute(std::string tool, strings arguments, io::run_options options);
  /// Asks the credential's file and the collector for what the tool's text leaves open.
  task<std::string> explain(std::string tool, std::string printed);
  task<result<strings>> list_schedds();
  task<result<std::string>> run(std::string tool, strings arguments, io::run_options options);
  task<result<>> query(std::string tool, strings arguments, strings attributes, ad_sink sink, duration limit);
  [[nodiscard]] strings addressed(strings arguments) const;
  task<> refresh_token();

  config::htcondor_settings settings_;
  std::string directory_;
  std::string access_point_;
  std::string token_directory_;
  strings environment_;
  std::string token_;
};

}  // namespace interlink::condor
