#include "daemon/volumes/folder_jobs.hpp"

#include <algorithm>

#include "common/io/system.hpp"
#include "common/util/log.hpp"
#include "daemon/htcondor/schedd/condor_connection.hpp"
#include "daemon/planner/persistent_volumes.hpp"

namespace interlink::volumes {
namespace {

/// No UID of Kubernetes begins like this.
constexpr std::string_view folder_job_prefix = "folder-job-";
constexpr std::ptrdiff_t max_folder_jobs_of_a_namespace = 8;
/// A job that hangs on its file system is replaced after this long, and the next goes on where it was.
constexpr int folder_job_deadline_seconds = 24 * 3600;

/// Each job has its own, so one that has marked a bare mount point gives it no marker that a volume already names.
std::string marker_made_by(std::string_view uid) {
  return cat(plan::marker_prefix, uid.substr(folder_job_prefix.size()));
}

strings runner_arguments(std::string_view uid, const plan::shared_folder& folder) {
  if (folder.name.empty()) return {"mark-directory", folder.root, marker_made_by(uid)};
  return {"remove-folder", folder.root, folder.marker, folder.name, folder.volume_uid};
}

std::string why_folder_job_failed(const pods::pod_status& status) {
  if (status.failure) return status.failure->message.str();
  const auto& end = status.containers.front().end;
  if (!end) return "its job has failed";
  return cat("on ", status.machine, ": ", one_line(pods::termination_message(*end)));
}

}  // namespace

bool is_folder_job(std::string_view uid) { return uid.starts_with(folder_job_prefix); }

result<plan::planned_pod> plan_folder_job(const config::settings& config, const k8s::identity& id,
                                          const plan::shared_folder& folder) {
  // The policy is for tenants' pods.
  auto allowed = config;
  allowed.policy.host_mode = true;
  allowed.policy.host_network = true;
  allowed.runtime.image_overrides.clear();

  json::object container{{"name", "runner"}, {"image", "host"}, {"terminationMessagePolicy", "FallbackToLogsOnError"}};
  container["command"].emplace_array().emplace_back("/proc/self/exe");
  json::object spec{{"restartPolicy", "Never"},
                    {"hostNetwork", true},
                    {"terminationGracePeriodSeconds", 1},
                    {"activeDeadlineSeconds", folder_job_deadline_seconds}};
  spec["containers"].emplace_array().emplace_back(std::move(container));
  const json::object metadata{{"uid", id.uid}, {"name", id.name}, {"namespace", id.namespace_name}};
  json::object request;
  request["pod"] = json::object{{"metadata", metadata}, {"spec", std::move(spec)}};

  auto planned = plan::plan_pod(request, allowed, wall_now());
  if (!planned) return planned;
  planned->plan.version = plan::format_version;
  planned->plan.containers.front().args = runner_arguments(id.uid, folder);
  // For this the runner gives back a machine that lacks the file system.
  planned->plan.volumes.push_back({.name = id.name, .host_path = folder.root, .folder = folder});
  planned->job.submit_lines =
      cat(planned->job.submit_lines, "\nMY.", schedd::node_attribute, " = \"", config.node.name, "\"");
  return planned;
}

void folder_jobs::refresh() {
  by_name_.clear();
  pods_->for_each([this](const pods::entry& each) {
    const auto& spec = each.pod().spec;
    if (is_folder_job(spec.uid) && !spec.node.empty()) by_name_[spec.name] = {spec.uid, spec.namespace_name.str()};
  });
}

strings folder_jobs::names() const {
  strings all;
  for (const auto& [name, job] : by_name_) all.push_back(name);
  return all;
}

job_report folder_jobs::report(const std::string& name) const {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) return {};
  const auto& uid = found->second.uid;
  const auto status = pods_->status(uid);
  if (!status) return {};
  if (status->deleted) return {.stage = job_stage::under_way};
  if (status->phase == pods::pod_phase::succeeded)
    return {.stage = job_stage::succeeded, .marker = marker_made_by(uid)};
  if (status->phase == pods::pod_phase::failed) return {job_stage::failed, why_folder_job_failed(*status)};
  return {job_stage::under_way, pods_->find(uid)->pod().progress.state.requeued.str()};
}

bool folder_jobs::has_room(std::string_view namespace_name) const {
  const auto is_the_namespaces = [&](const auto& each) { return each.second.namespace_name == namespace_name; };
  return std::ranges::count_if(by_name_, is_the_namespaces) < max_folder_jobs_of_a_namespace;
}

task<result<>> folder_jobs::start(std::string name, std::string namespace_name, plan::shared_folder folder) {
  k8s::identity id;
  id.uid = cat(folder_job_prefix, io::random_hex(32));
  id.name = name;
  id.namespace_name = namespace_name;
  auto planned = plan_folder_job(*config_, id, folder);
  if (!planned) co_return std::unexpected(planned.error());
  auto spec = jobs::make_spec(*planned, wall_now());
  spec.node = config_->node.name;
  by_name_[name] = {id.uid, namespace_name};
  const auto job = co_await pods_->create(std::move(spec), std::move(planned->plan));
  if (!job) co_return std::unexpected(job.error());
  log::info("pod ", id.uid, ": created as ", name, ", for ", folder.root, "/", folder.name);
  co_return result<>();
}

task<> folder_jobs::remove(std::string name) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) co_return;
  const auto uid = found->second.uid;
  const auto* const record = pods_->find(uid);
  if (record == nullptr || record->is_deleted()) co_return;
  const auto removed = co_await pods_->remove(uid, std::nullopt);
  if (!removed) log::warning("pod ", uid, ": ", removed.error().message);
}

bool folder_jobs::is_unused(std::string_view folder, std::string_view namespace_name) const {
  bool may_be_used = !pods_->has_listed_jobs();
  pods_->for_each([&](const pods::entry& each) {
    const auto& spec = each.pod().spec;
    if (each.fsm.at() == jobs::stage::settled || spec.namespace_name.str() != namespace_name) return;
    // The volumes of a job that was recovered from the queue are not known.
    if (spec.recovered || std::ranges::contains(spec.folders, folder)) may_be_used = true;
  });
  return !may_be_used;
}

}  // namespace interlink::volumes
