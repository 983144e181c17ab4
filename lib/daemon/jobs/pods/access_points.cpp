#include "daemon/jobs/pods/access_points.hpp"

#include "common/util/log.hpp"

namespace interlink::pods {
namespace {

/// How long new pods go straight to spooling, once a site has refused a streamed job and taken it spooled.
constexpr duration streaming_ban = 1h;

/// Empty for the one on this host.
std::string schedd_of(const config::settings& config, const config::access_point& entry) {
  const auto tools = config.htcondor_for(entry);
  return tools.remote() ? tools.schedd_host : "";
}

std::string describe_schedd(const std::string& schedd) { return schedd.empty() ? "the local schedd" : schedd; }

}  // namespace

access_points::access_points(const config::settings& config, store::data_directory& disk, table& pods,
                             schedd::pod_registry& registry, io::task_group& tasks, connector connect)
    : config_(&config),
      disk_(&disk),
      pods_(&pods),
      registry_(&registry),
      tasks_(&tasks),
      connect_(std::move(connect)) {}

std::map<std::string, std::size_t> access_points::unsettled_pods() const {
  std::map<std::string, std::size_t> counts;
  pods_->for_each([&counts](const entry& self) {
    if (self.fsm.at() != jobs::stage::settled) ++counts[self.pod().access_point()];
  });
  return counts;
}

result<> access_points::check_flags(const config::settings& config) const {
  std::string original_flags;
  pods_->for_each([&](const entry& self) {
    const auto& pod = self.pod();
    const bool needs_the_flags = pod.access_point().empty() && jobs::has_whole_spec(pod) && !pod.progress.settled;
    const bool was_remote = pod.spec.spooled;
    if (needs_the_flags && was_remote != config.htcondor.remote()) original_flags = was_remote ? "with" : "without";
  });
  if (original_flags.empty()) return {};
  return fail(cat("the data directory has running pods that were submitted ", original_flags,
                  " --collector-host and --schedd-host; start with the same flags until they have ended"));
}

result<> access_points::approve(const config::settings& config) {
  if (auto fitting = check_flags(config); !fitting) return fitting;
  const auto before = disk_->load_schedds();
  if (!before) return std::unexpected(before.error());
  string_map wanted;
  for (const auto& each : config.access_points) {
    if (!each.name.empty()) wanted[each.name] = schedd_of(config, each);
  }

  for (const auto& [name, count] : unsettled_pods()) {
    if (name.empty()) continue;
    const auto has_pods = cat("AccessPoints: ", name, " still has ", count, " pod(s)");
    if (!wanted.contains(name)) return fail(has_pods + "; keep its entry until they have ended or been deleted");
    if (before->contains(name) && before->at(name) != wanted.at(name))
      return fail(cat(has_pods, " at ", describe_schedd(before->at(name)), "; give ", describe_schedd(wanted.at(name)),
                      " another Name"));
  }
  return wanted == *before ? result<>() : disk_->save_schedds(std::move(wanted));
}

void access_points::serve(const std::string& name, bool remote) {
  auto& self = in_use_[name];
  self.remote = remote;
  if (self.driver) return;
  const auto poll_period = [this, remote]() -> duration {
    if (config_->queue_poll_seconds > 0) return std::chrono::seconds(config_->queue_poll_seconds);
    return remote ? 2s : 5s;
  };
  self.driver = std::make_unique<schedd::driver>(name, connect_(name), *registry_, *tasks_, poll_period);
  self.driver->start();
}

void access_points::follow_settings() {
  std::set<std::string> needed;
  for (const auto& each : config_->access_points) {
    serve(each.name, config_->htcondor_for(each).remote());
    needed.insert(each.name);
  }
  // Pods from before there were AccessPoints stay with their schedd.
  bool has_earlier_pods = false;
  pods_->for_each([&](const entry& self) {
    const bool may_have_a_job = self.fsm.at() != jobs::stage::settled;
    if (may_have_a_job && self.pod().access_point().empty()) has_earlier_pods = true;
  });
  if (has_earlier_pods) serve(*needed.emplace().first, config_->htcondor.remote());

  std::erase_if(in_use_, [&](const auto& each) {
    if (needed.contains(each.first)) return false;
    stopped_.push_back(std::move(in_use_.at(each.first).driver));
    stopped_.back()->stop();
    return true;
  });
  count_jobs();
}

schedd::driver* access_points::driver_of(const jobs::record& pod) const {
  const auto found = in_use_.find(pod.access_point());
  return found != in_use_.end() ? found->second.driver.get() : nullptr;
}

std::vector<schedd::driver*> access_points::drivers() const {
  std::vector<schedd::driver*> all;
  all.reserve(in_use_.size());
  for (const auto& [name, each] : in_use_) all.push_back(each.driver.get());
  return all;
}

bool access_points::have_listed_jobs() const {
  return std::ranges::all_of(drivers(), &schedd::driver::has_listed_jobs);
}

jobs::route access_points::route_to(const std::string& name) const {
  const auto& target = in_use_.at(name);
  return {name, target.remote || steady_now() < target.refuses_streams_until};
}

void access_points::record_refused_stream(const std::string& name) {
  log::warning("the schedd refuses streamed jobs, so their journals will come through its spool");
  in_use_.at(name).refuses_streams_until = steady_now() + streaming_ban;
}

std::optional<candidate> access_points::best_for(std::string_view pod_namespace) const {
  std::vector<candidate> all;
  for (const auto& each : config_->access_points) {
    const auto& state = in_use_.at(each.name);
    all.push_back({&each, state.driver->current_health(), state.jobs});
  }
  const auto* best = choose_access_point(all, pod_namespace);
  return best != nullptr ? std::optional(*best) : std::nullopt;
}

bool access_points::reserve_job_slot(const std::string& name) {
  auto& jobs = in_use_.at(name).jobs;
  const auto listed = std::ranges::find(config_->access_points, name, &config::access_point::name);
  if (listed != config_->access_points.end() && !candidate{.entry = &*listed, .jobs = jobs}.has_room()) return false;
  ++jobs;
  return true;
}

void access_points::count_jobs() {
  for (auto& [name, each] : in_use_) each.jobs = 0;
  pods_->for_each([this](entry& self) {
    // A pod from the disk has a job, or has yet to ask for room.
    if (!self.pod().progress.job.empty()) self.has_room = true;
    if (self.has_room && self.fsm.at() != jobs::stage::settled) ++in_use_.at(self.pod().access_point()).jobs;
  });
}

std::vector<access_point_report> access_points::reports() const {
  std::vector<access_point_report> all;
  all.reserve(in_use_.size());
  for (const auto& [name, each] : in_use_) all.push_back({name, each.driver->last_contact(), each.jobs});
  return all;
}

schedd::contact access_points::contact() const {
  std::map<std::string, schedd::contact> by_name;
  for (const auto& each : config_->access_points) {
    const auto found = in_use_.find(each.name);
    by_name[each.name] = found != in_use_.end() ? found->second.driver->last_contact() : schedd::contact{};
  }
  return combine_contacts(by_name);
}

}  // namespace interlink::pods
