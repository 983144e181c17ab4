#include "daemon/htcondor/schedd/condor_connection.hpp"

#include "common/plan/plan.hpp"
#include "common/util/log.hpp"
#include "daemon/htcondor/schedd/job_ads.hpp"
#include "daemon/htcondor/schedd/untagged_jobs.hpp"
#include "daemon/htcondor/tools/output.hpp"
#include "daemon/planner/gang.hpp"

namespace interlink::schedd {
namespace {

using jobs::removal;
using jobs::submit_outcome;

/// A ClassAd list of strings, none of which needs escaping.
std::string string_list(const strings& words) { return cat("{\"", join(words, "\",\""), "\"}"); }

std::string one_of_jobs(const strings& jobs) {
  return cat("member(strcat(ClusterId, \".\", ProcId), ", string_list(jobs), ")");
}

submit_outcome outcome_of(const error& failure) {
  if (condor::is_job_limit(failure.message)) return submit_outcome::over_limit;
  if (condor::never_reached_the_queue(failure.message)) return submit_outcome::unreached;
  return failure.kind == fault::rejected ? submit_outcome::refused : submit_outcome::unknown;
}

/// Reaches the schedd through HTCondor's command-line tools.
class condor_connection final : public connection {
 public:
  condor_connection(condor::client& tools, submitter from) : tools_(&tools), from_(std::move(from)) {}

  /// No job of a spooled batch can start before all of its files have been sent, and all are lost if that breaks off.
  [[nodiscard]] std::size_t max_batch_size(bool spooled) const override {
    if (!spooled) return 1000;
    return may_share_a_runner() ? 64 : 20;
  }

  task<submit_result> submit(std::vector<submission> pods, bool spooled) override {
    auto how = spooled ? spooling::runner_for_each_job : spooling::none;
    if (spooled && pods.size() > 1) {
      co_await look_for_a_router();
      if (may_share_a_runner()) how = spooling::runner_once;
    }
    auto jobs = co_await tools_->submit(describe_jobs(from_, pods, how), pods.size(), spooled);
    // That refusal comes before the commit, so there are no jobs yet.
    if (!jobs && how == spooling::runner_once && condor::is_refused_cluster_executable(jobs.error().message)) {
      log::info("the schedd takes no executable for a whole cluster, so each job is spooled with a runner of its own");
      no_shared_runner_until_ = steady_now() + 24h;
      auto description = describe_jobs(from_, pods, spooling::runner_for_each_job);
      jobs = co_await tools_->submit(std::move(description), pods.size(), spooled);
    }
    if (!jobs) co_return submit_result{.outcome = outcome_of(jobs.error()), .error_message = jobs.error().message};
    co_return submit_result{.outcome = submit_outcome::submitted, .jobs = std::move(*jobs)};
  }

  void claim(untagged_job job) override { untagged_.add(std::move(job)); }

  task<result<>> list_jobs(job_sink sink) override {
    std::set<std::string> still_queued;
    const job_sink forward = [&](const listed_job& job) {
      if (!untagged_.owner_of(job.ad).empty()) still_queued.insert(job.ad.id);
      sink(job);
    };
    const auto constraint = ours("true", untagged_.queued_clusters());
    const auto listed = co_await tools_->queue(constraint, job_attributes(), reading_into(forward));
    if (listed) untagged_.retain_queued(still_queued);
    co_return listed;
  }

  task<result<factories>> list_factories() override {
    factories found;
    const condor::ad_sink collect = [&found](const condor::ad& ad) {
      found[cat(ad.number("ClusterId").value_or(0))] = {.made = ad.number("JobMaterializeNextProcId").value_or(0),
                                                        .promised = ad.number("TotalSubmitProcs").value_or(INT32_MAX)};
    };
    const strings attributes{"ClusterId", "JobMaterializeNextProcId", "TotalSubmitProcs"};
    const auto outcome = co_await tools_->factories(ours("true", {}), attributes, collect);
    co_return outcome.transform([&] { return std::move(found); });
  }

  task<result<bool>> search_history(strings uids, job_sink sink) override {
    const auto wanted = cat("member(InterlinkPodUID, ", string_list(uids), ") && RoutedFromJobId is undefined && ",
                            "!regexp(\"", our_removal, "|", staging_removal, "\", RemoveReason ?: \"\")");
    std::size_t matches = 0;
    const job_sink count = [&](const listed_job& job) {
      ++matches;
      sink(job);
    };
    const auto outcome = co_await tools_->history(ours(wanted, untagged_.clusters_of(uids)), job_attributes(),
                                                  uids.size(), reading_into(count));
    // A schedd that crashes can write a job twice, and the search then stops short of another.
    co_return outcome.transform([&] { return matches < uids.size(); });
  }

  task<result<>> remove(strings jobs, removal how) override {
    if (how == removal::if_spooling)
      jobs = {"-constraint",
              cat("JobStatus == 5 && HoldReasonCode == ", jobs::spooling_hold, " && ", one_of_jobs(jobs))};
    if (how == removal::forced) jobs.insert(jobs.begin(), "-forcex");
    return tools_->remove(std::move(jobs), std::string(our_removal));
  }

  task<result<>> release(strings jobs) override { return tools_->release(std::move(jobs)); }

  task<result<>> edit(strings jobs, jobs::job_edit change) override {
    string_map numbers;
    if (const auto& size = change.size) {
      for (const auto* name : {"RequestCpus", "xcount", "InterlinkResizedCpus"}) numbers[name] = cat(size->cpus);
      for (const auto* name : {"RequestMemory", "maxMemory", "InterlinkResizedMemory"})
        numbers[name] = cat(size->memory_mib);
    }
    if (change.not_before != 0) numbers[std::string(plan::not_before_attribute)] = cat(change.not_before / one_second);
    return tools_->edit(one_of_jobs(jobs), numbers);
  }

  task<result<>> fetch(strings jobs) override {
    auto fetched = co_await tools_->fetch_output(std::move(jobs));
    if (!fetched && condor::is_missing_file(fetched.error().message)) fetched.error().kind = fault::not_found;
    co_return fetched;
  }

  task<result<>> tail(std::string job, std::size_t bytes, std::function<void(std::string_view)> sink) override {
    return tools_->tail(std::move(job), std::string(plan::journal_file), bytes, std::move(sink));
  }

  task<result<>> set_attribute(strings jobs, std::string name, std::string value) override {
    return tools_->set_attribute(one_of_jobs(jobs), std::move(name), std::move(value));
  }

 private:
  [[nodiscard]] bool may_route_jobs() const { return pool_may_have_a_router_ || has_routed_a_job_; }
  [[nodiscard]] bool may_share_a_runner() const { return !may_route_jobs() && steady_now() >= no_shared_runner_until_; }

  task<> look_for_a_router() {
    if (has_routed_a_job_ || steady_now() < next_look_for_a_router_) co_return;
    const auto found = co_await tools_->has_job_router();
    pool_may_have_a_router_ = found.value_or(true);
    next_look_for_a_router_ = steady_now() + (found ? 10min : 1min);
  }

  /// This instance's jobs that meet `condition`, and the untagged ones in `clusters`.
  [[nodiscard]] std::string ours(std::string_view condition, const strings& clusters) const {
    // One schedd may be two access points.
    const auto name = from_.access_point.empty() ? "undefined" : cat("\"", from_.access_point, "\"");
    auto constraint =
        cat("(InterlinkInstance is \"", from_.instance, "\" && InterlinkAccessPoint is ", name, " && ", condition, ")");
    return or_untagged_in(clusters, std::move(constraint));
  }

  [[nodiscard]] condor::ad_sink reading_into(job_sink sink) {
    return [this, sink = std::move(sink), began = wall_now()](const condor::ad& ad) {
      auto job = read_job(ad, from_.instance);
      if (job.uid.empty()) job.uid = untagged_.owner_of(job.ad);
      job.ad.as_of = began;
      if (job.ad.routed) has_routed_a_job_ = true;
      sink(job);
    };
  }

  condor::client* tools_;
  submitter from_;
  untagged_jobs untagged_;
  bool pool_may_have_a_router_ = true;
  bool has_routed_a_job_ = false;
  instant next_look_for_a_router_;
  instant no_shared_runner_until_;
};

}  // namespace

std::unique_ptr<connection> connect_through(condor::client& tools, submitter from) {
  return std::make_unique<condor_connection>(tools, std::move(from));
}

task<result<>> remove_jobs_of(condor::client* tools, std::string instance, std::string node) {
  auto theirs = cat("InterlinkInstance == \"", instance, "\" && ", node_attribute, " == \"", node, "\"");
  theirs += " && JobStatus != 3 && RoutedFromJobId is undefined";
  const auto& name = tools->access_point();
  theirs += name.empty() ? " && InterlinkAccessPoint is undefined" : cat(" && InterlinkAccessPoint == \"", name, "\"");
  // condor_rm fails alike when there are none and when it may not.
  bool has_any = false;
  const condor::ad_sink collect = [&has_any](const condor::ad& /*job*/) { has_any = true; };
  const strings attributes{"ClusterId"};
  const auto listed = co_await tools->queue(theirs, attributes, collect);
  if (!listed || !has_any) co_return listed;
  const strings which{"-constraint", theirs};
  co_return co_await tools->remove(which, std::string(our_removal));
}

}  // namespace interlink::schedd
