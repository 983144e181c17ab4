#include "daemon/volumes/provisioner.hpp"

#include <set>

#include "common/util/log.hpp"
#include "daemon/planner/persistent_volumes.hpp"

namespace interlink::volumes {
namespace {

constexpr duration pass_period = 2s;
/// Each pass goes through all pods, so a flood of claims gets no more of them than this allows.
constexpr duration pass_spacing = 100ms;

std::string path_of_volume(const made_volume& volume) { return "/api/v1/persistentvolumes/" + volume.name; }

std::string removal_job_of(const made_volume& volume) { return "remove-" + volume.uid; }

/// Each namespace has its own, so that one which cannot submit holds up no other.
std::string marking_job_suffix(const pending_claim& claim) {
  return to_hex(stable_hash(cat(claim.namespace_name, "/", claim.class_name)));
}

json::object involved_object(const pending_claim& claim) {
  return {{"apiVersion", "v1"},
          {"kind", "PersistentVolumeClaim"},
          {"namespace", claim.namespace_name},
          {"name", claim.name},
          {"uid", claim.uid}};
}

json::object involved_object(const made_volume& volume) {
  return {{"apiVersion", "v1"}, {"kind", "PersistentVolume"}, {"name", volume.name}, {"uid", volume.uid}};
}

/// An object that has gone needs no change, and the watch brings one that has changed.
result<> outcome_of_change(const result<json::value>& response) {
  if (response || response.error().kind == fault::not_found || response.error().kind == fault::conflict) return {};
  return std::unexpected(response.error());
}

}  // namespace

provisioner::provisioner(const config::settings& config, k8s_client::endpoint& server, pods::service& pods,
                         node_view node)
    : config_(&config),
      server_(&server),
      node_(std::move(node)),
      api_(server, 1),
      jobs_(config, pods),
      markers_(config.data_directory),
      job_changes_(pods.on_change().subscribe([this](const std::string& uid) {
        if (is_folder_job(uid)) wake_.notify();
      })) {}

void provisioner::start() {
  tasks_.supervise("the provisioning of volumes", [this] { return run(); });
}

task<> provisioner::run() {
  jobs_.refresh();
  for (;; co_await wake_.wait_until(steady_now() + pass_period)) {
    co_await follow_settings();
    const bool has_work = !claims_.objects.empty() || !volumes_.objects.empty() || !jobs_.names().empty();
    const bool knows_the_objects = !watches_ || (claims_.has_listed && volumes_.has_listed);
    if (has_work && knows_the_objects && node_.is_in_charge()) co_await run_pass();
    co_await io::sleep_for(pass_spacing);
  }
}

template <class Object, class Reader>
void provisioner::watch(k8s_client::watcher listener, worklist<Object>& list, Reader read) {
  listener.on_list_begin = [&list] { list.listed.clear(); };
  listener.on_list_end = [this, &list](bool /*has_skipped*/) {
    list.objects = std::exchange(list.listed, {});
    list.has_listed = true;
    wake_.notify();
  };
  listener.on_object = [this, &list, read](const field& object, bool is_listed) {
    auto& objects = is_listed ? list.listed : list.objects;
    const auto uid = object["metadata"]["uid"].text();
    objects.erase(uid);
    auto waiting = read(object);
    if (!waiting) return;
    objects.emplace(uid, std::move(*waiting));
    wake_.notify();
  };
  listener.on_deletion = [&list](const field& object) { list.objects.erase(object["metadata"]["uid"].text()); };
  k8s_client::list_and_watch(*watches_, *server_, "", std::move(listener));
}

task<> provisioner::follow_settings() {
  const bool has_classes = !config_->policy.storage_classes.empty();
  if (watches_ && !has_classes) {
    co_await watches_->cancel_and_join();
    watches_.reset();
    claims_ = {};
    volumes_ = {};
  } else if (!watches_ && has_classes) {
    watches_ = std::make_unique<io::task_group>();
    watch({.resource = "persistentvolumeclaims"}, claims_, read_pending_claim);
    const auto read_waiting_volume = [this](const field& object) -> std::optional<made_volume> {
      auto volume = read_made_volume(object, config_->node.name);
      if (volume && (asks_for_removal(*volume) || asks_only_for_release(*volume))) return volume;
      return std::nullopt;
    };
    watch({.resource = "persistentvolumes", .label_selector = cat(node_label, "=", config_->node.name)}, volumes_,
          read_waiting_volume);
  }
}

task<> provisioner::run_pass() {
  jobs_.refresh();
  classes_.clear();
  std::erase_if(attempts_, [this](const auto& each) {
    return !claims_.objects.contains(each.first) && !volumes_.objects.contains(each.first);
  });
  co_await remove_unwanted_jobs();

  // Copies, since the watches go on meanwhile.
  const auto claims = claims_.objects;
  for (const auto& [uid, claim] : claims) {
    const bool still_waits = claims_.objects.contains(uid) && may_provision(claim, *config_);
    if (!still_waits || !is_due(uid) || !node_.is_in_charge()) continue;
    const auto done = co_await provision(claim);
    if (done) continue;
    postpone(uid);
    co_await warn(involved_object(claim), "ProvisioningFailed", done.error().message);
  }
  const auto volumes = volumes_.objects;
  for (const auto& [uid, volume] : volumes) {
    if (!is_due(uid) || !node_.is_in_charge()) continue;
    const auto done = co_await reclaim(volume);
    if (done) continue;
    postpone(uid);
    co_await warn(involved_object(volume), "VolumeFailedDelete", done.error().message);
  }
}

task<> provisioner::remove_unwanted_jobs() {
  std::set<std::string> wanted;
  for (const auto& [uid, claim] : claims_.objects) wanted.insert(marking_job_suffix(claim));
  for (const auto& [uid, volume] : volumes_.objects) wanted.insert(removal_job_of(volume));
  const auto names = jobs_.names();
  for (const auto& name : names) {
    const bool is_wanted = wanted.contains(name) || wanted.contains(name.substr(name.find_last_of('-') + 1));
    if (!is_wanted) co_await jobs_.remove(name);
  }
}

void provisioner::postpone(const std::string& uid) {
  auto& tried = attempts_[uid];
  tried.next = steady_now() + pass_period + tried.delays.next();
}

task<result<>> provisioner::provision(pending_claim claim) {
  const auto root = config_->policy.storage_classes.at(claim.class_name);
  if (!classes_.contains(claim.class_name)) {
    auto object = co_await api_.get("/apis/storage.k8s.io/v1/storageclasses/" + claim.class_name);
    classes_.emplace(claim.class_name, std::move(object));
  }
  const auto of_class = classes_.at(claim.class_name).and_then([this](const json::value& object) {
    return try_parse([&] { return read_storage_class(field(object, "storageClass"), node_.labels()); });
  });
  if (!of_class) co_return fail("cannot read the StorageClass: " + of_class.error().message);
  const auto is_ours = should_provision(claim, *of_class);
  if (!is_ours) co_return std::unexpected(is_ours.error());
  if (!*is_ours) {
    postpone(claim.uid);
    co_return result<>();
  }

  const auto marker = co_await marker_for(claim, of_class->uid, root);
  if (!marker) co_return std::unexpected(marker.error());
  if (marker->empty()) co_return result<>();
  const auto volume = volume_for(claim, *of_class, config_->node.name, root, *marker);
  const auto made = co_await api_.create("/api/v1/persistentvolumes", volume);
  if (!made && made.error().kind != fault::conflict)
    co_return fail("cannot make the PersistentVolume: " + made.error().message);
  if (made) log::info("claim ", claim.namespace_name, "/", claim.name, ": made the volume ", claim.volume_name());
  // Kubernetes binds the two in a moment.
  postpone(claim.uid);
  co_return result<>();
}

task<result<std::string>> provisioner::marker_for(pending_claim claim, std::string class_uid, std::string root) {
  const auto key = marker_store::key_of(class_uid, root);
  auto known = co_await markers_.find(key);
  if (!known || !known->empty()) co_return known;

  const auto name = cat("mark-", key, "-", marking_job_suffix(claim));
  const auto job = jobs_.report(name);
  if (job.stage == job_stage::succeeded) {
    const auto kept = co_await markers_.keep(key, job.marker);
    co_return kept.transform([&job] { return job.marker; });
  }
  if (job.stage == job_stage::failed) {
    co_await jobs_.remove(name);
    co_return fail("cannot mark the class's directory: " + job.error_message);
  }
  if (job.stage == job_stage::none) {
    const plan::shared_folder unmarked{.root = root};
    const auto started = co_await jobs_.start(name, claim.namespace_name, unmarked);
    if (!started) co_return std::unexpected(started.error());
  }
  if (!job.error_message.empty()) co_await warn(involved_object(claim), "ProvisioningFailed", job.error_message);
  co_return std::string();
}

task<result<>> provisioner::reclaim(made_volume known) {
  const auto job = jobs_.report(removal_job_of(known));
  const bool could_start = job.stage == job_stage::none && jobs_.has_room(known.claim_namespace) &&
                           jobs_.is_unused(known.folder, known.claim_namespace);
  // A volume that would wait even with its claim gone costs no call.
  const reclaim_facts at_best{.claim_is_gone = true, .folder_is_unused = could_start, .removal = job.stage};
  if (next_reclaim_step(known, at_best) != reclaim_step::wait) co_return co_await reclaim_if_unchanged(known);
  if (!job.error_message.empty()) co_await warn(involved_object(known), "VolumeFailedDelete", job.error_message);
  co_return result<>();
}

/// The watch may be behind, so what is done goes by the objects as the API server has them now.
task<result<>> provisioner::reclaim_if_unchanged(made_volume known) {
  const auto object = co_await api_.get(path_of_volume(known));
  if (!object) co_return outcome_of_change(object);
  const field top(*object, "persistentVolume");
  const auto version = try_parse([&] { return top["metadata"]["resourceVersion"].text(); });
  if (version != known.version) co_return result<>();

  reclaim_facts facts{.removal = jobs_.report(removal_job_of(known)).stage};
  plan::shared_folder folder;
  if (asks_for_removal(known) && facts.removal == job_stage::none) {
    auto checked = try_parse([&] { return plan::read_shared_folder(top, known.claim_namespace, *config_); });
    if (!checked) co_return std::unexpected(checked.error());
    folder = std::move(*checked);
    const auto is_gone = co_await is_claim_gone(known);
    if (!is_gone) co_return std::unexpected(is_gone.error());
    facts.claim_is_gone = *is_gone;
    facts.folder_is_unused = jobs_.is_unused(folder.name, known.claim_namespace);
  }
  co_return co_await carry_out(next_reclaim_step(known, facts), known, std::move(folder));
}

/// Whoever can edit the volume can change its claimRef, so all claims of the folder's namespace are asked.
task<result<bool>> provisioner::is_claim_gone(made_volume volume) {
  const auto path = k8s_client::path_of(volume.claim_namespace, "persistentvolumeclaims") + "?limit=200&continue=";
  std::string next_page;
  for (;;) {
    const auto page = co_await api_.get(path + http_client::escape(next_page));
    const auto is_claimed = page.and_then([&](const json::value& claims) {
      return try_parse([&] {
        next_page = field(claims, "")["metadata"]["continue"].text();
        return has_claim_on(field(claims, ""), volume);
      });
    });
    if (!is_claimed) co_return fail("cannot tell whether its claim has gone: " + is_claimed.error().message);
    if (*is_claimed || next_page.empty()) co_return !*is_claimed;
  }
}

task<result<>> provisioner::carry_out(reclaim_step step, made_volume volume, plan::shared_folder folder) {
  const auto job = removal_job_of(volume);
  json::object change;
  switch (step) {
    case reclaim_step::wait: postpone(volume.uid); break;
    case reclaim_step::start_removal: co_return co_await jobs_.start(job, volume.claim_namespace, std::move(folder));
    case reclaim_step::cancel_removal: co_await jobs_.remove(job); break;
    case reclaim_step::report_failure: {
      const auto why = jobs_.report(job).error_message;
      co_await jobs_.remove(job);
      co_return fail("cannot remove its folder: " + why);
    }
    case reclaim_step::delete_volume:
      log::info("volume ", volume.name, ": its folder has been removed");
      change["preconditions"] = json::object{{"uid", volume.uid}, {"resourceVersion", volume.version}};
      co_return outcome_of_change(co_await api_.remove(path_of_volume(volume), change));
    case reclaim_step::drop_finalizer:
      change = patch_without_finalizer(volume.version);
      co_return outcome_of_change(co_await api_.patch(path_of_volume(volume), change));
  }
  co_return result<>();
}

task<> provisioner::warn(json::object about, std::string reason, std::string message) {
  const json::value reference = about;
  const field subject(reference, "");
  const auto uid = subject["uid"].text();
  if (attempts_[uid].last_warning == message) co_return;
  log::warning(subject["kind"].text(), " ", subject["name"].text(), ": ", message);

  const auto now = format_time(wall_now());
  json::object event{{"involvedObject", std::move(about)},
                     {"type", "Warning"},
                     {"reason", reason},
                     {"message", one_line(message, 1000)},
                     {"source", json::object{{"component", "interlink-htcondor"}, {"host", config_->node.name}}},
                     {"firstTimestamp", now},
                     {"lastTimestamp", now},
                     {"count", 1}};
  event["metadata"].emplace_object()["name"] = cat(uid, ".", to_hex(wall_now()));
  const auto written = co_await api_.create(k8s_client::path_of(subject["namespace"].text("default"), "events"), event);
  if (written || written.error().kind != fault::unavailable) attempts_[uid].last_warning = std::move(message);
}

}  // namespace interlink::volumes
