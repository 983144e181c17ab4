#include "cli/leave_jobs.hpp"

#include "daemon/htcondor/schedd/condor_connection.hpp"
#include "daemon/htcondor/schedd/job_ads.hpp"
#include "daemon/jobs/state/adoption.hpp"

namespace interlink::cli {
namespace {

/// So that condor_rm's command line stays short.
constexpr std::size_t max_jobs_in_a_removal = 1000;

std::string name_of_schedd(const condor::client& tools) {
  return tools.remote() ? "the schedd " + tools.settings().schedd_host : "the local schedd";
}

}  // namespace

std::optional<jobs::removal> next_removal_to_leave(const jobs::job_ad& job, timestamp now) {
  const bool is_stopping = job.status == jobs::job_status::removed && job.on_machine;
  if (is_stopping) return std::nullopt;
  return jobs::next_removal_of_unwanted(job, now);
}

result<> check_schedd_of(const jobs::record& pod, const config::settings& config) {
  if (pod.progress.settled) return {};
  const auto subject = cat("the pod ", pod.spec.namespace_name.str(), "/", pod.spec.name);
  const auto& name = pod.access_point();
  if (!name.empty()) {
    if (std::ranges::contains(config.access_points, name, &config::access_point::name)) return {};
    return fail(cat(subject, " has its job at ", name, ", which AccessPoints does not list"));
  }
  if (!jobs::has_whole_spec(pod) || pod.spec.spooled == config.htcondor.remote()) return {};
  return fail(cat(subject, " was submitted ", pod.spec.spooled ? "with" : "without",
                  " --collector-host and --schedd-host; give the flags that the daemon had"));
}

daemon_jobs::daemon_jobs(const config::settings& config, std::string directory, std::string instance)
    : config_(&config),
      tools_(config, std::move(directory)),
      instance_(std::move(instance)),
      constraint_(cat("InterlinkInstance is \"", instance_, "\"")) {
  for (const auto& each : config.access_points) access_points_.try_emplace(each.name);
}

void daemon_jobs::include_predecessors(const strings& instances) {
  for (const auto& each : instances) {
    constraint_ += cat(" || (InterlinkInstance is \"", each, "\" && ", schedd::node_attribute, " is \"",
                       config_->node.name, "\")");
  }
}

result<> daemon_jobs::include(const jobs::record& pod) {
  auto checked = check_schedd_of(pod, *config_);
  if (!checked || pod.progress.settled) return checked;
  auto& untagged = access_points_[pod.access_point()];
  if (!pod.spec.adopted_from.empty()) untagged.add({pod.progress.job, pod.spec.uid, pod.spec.created});
  return {};
}

task<result<daemon_jobs::queue_listing>> daemon_jobs::list(std::string access_point) {
  auto& tools = tools_.of(access_point);
  const auto& untagged = access_points_.at(access_point);
  queue_listing listing;
  const condor::ad_sink take_factory = [&listing](const condor::ad& ad) {
    if (const auto cluster = ad.number("ClusterId")) listing.factories.push_back(cat(*cluster));
  };
  const condor::ad_sink take_job = [&](const condor::ad& ad) {
    auto job = schedd::read_job(ad, instance_);
    const bool is_ours = !ad.text("InterlinkInstance").empty() || !untagged.owner_of(job.ad).empty();
    if (is_ours) listing.jobs.push_back(std::move(job));
  };
  const auto wanted = schedd::or_untagged_in(untagged.queued_clusters(), constraint_);

  // The factories come first, since one may make its last job between the two queries.
  const strings cluster_id{"ClusterId"};
  auto listed = co_await tools.factories(constraint_, cluster_id, take_factory);
  if (listed) listed = co_await tools.queue(wanted, schedd::job_attributes(), take_job);
  if (listed) co_return listing;
  co_return fail(cat("cannot tell which jobs ", name_of_schedd(tools), " has: ", listed.error().message),
                 fault::unavailable);
}

task<result<std::size_t>> daemon_jobs::count() {
  // One schedd may be two access points.
  std::set<std::string> ids;
  for (const auto& each : access_points_) {
    const auto listing = co_await list(each.first);
    if (!listing) co_return std::unexpected(listing.error());
    for (const auto& job : listing->jobs) ids.insert(job.global_id);
  }
  co_return ids.size();
}

task<result<>> daemon_jobs::remove_at(std::string access_point) {
  const auto listing = co_await list(access_point);
  if (!listing) co_return std::unexpected(listing.error());
  if (listing->jobs.empty() && listing->factories.empty()) co_return result<>();

  std::map<jobs::removal, strings> removals;
  for (const auto& job : listing->jobs) {
    if (const auto how = next_removal_to_leave(job.ad, wall_now())) removals[*how].push_back(job.ad.id);
  }
  for (const auto& cluster : listing->factories) removals[jobs::removal::plain].push_back(cluster);

  auto& tools = tools_.of(access_point);
  const auto connection = schedd::connect_through(tools, {});
  auto message = cat(name_of_schedd(tools), " still has ", listing->jobs.size(), " job(s)");
  for (auto& [how, ids] : removals) {
    if (ids.size() > max_jobs_in_a_removal) ids.resize(max_jobs_in_a_removal);
    // This also fails for a job that has left meanwhile.
    const auto removed = co_await connection->remove(ids, how);
    if (!removed) message += "; " + removed.error().message;
  }
  co_return fail(message, fault::unavailable);
}

task<result<>> daemon_jobs::remove_all() {
  strings remaining;
  for (const auto& each : access_points_) {
    const auto emptied = co_await remove_at(each.first);
    if (!emptied) remaining.push_back(emptied.error().message);
  }
  if (remaining.empty()) co_return result<>();
  co_return fail(join(remaining, "; "), fault::unavailable);
}

}  // namespace interlink::cli
