#pragma once

#include "daemon/jobs/pods/service.hpp"
#include "daemon/volumes/reclaiming.hpp"

/// The jobs that mark a class's directory and remove folders, since only execute machines need see the file system.
/// Each is a pod of the pod service that Kubernetes does not know. So it outlasts a crash, and has the access point and
/// the accounting group of its claim's namespace.
namespace interlink::volumes {

bool is_folder_job(std::string_view uid);

/// A job for `folder`: one that removes it, or without a name one that marks its root. No IO.
result<plan::planned_pod> plan_folder_job(const config::settings& config, const k8s::identity& id,
                                          const plan::shared_folder& folder);

struct job_report {
  job_stage stage = job_stage::none;
  std::string error_message;  // why it has failed, or has left its last machine
  std::string marker;         // the one that it makes, if it is of that kind
};

/// Knows each job by a name that follows from its purpose.
class folder_jobs {
 public:
  folder_jobs(const config::settings& config, pods::service& pods) : config_(&config), pods_(&pods) {}

  /// Takes note of the jobs that the pod service has, also from before a restart.
  void refresh();
  [[nodiscard]] strings names() const;
  [[nodiscard]] job_report report(const std::string& name) const;

  /// Whether the namespace may have another. Each has a bound, so that jobs which find no machine hold up nobody
  /// else's.
  [[nodiscard]] bool has_room(std::string_view namespace_name) const;
  task<result<>> start(std::string name, std::string namespace_name, plan::shared_folder folder);
  /// It counts as under way until it has left the queue.
  task<> remove(std::string name);

  /// Whether it is certain that no job of a pod has the folder.
  [[nodiscard]] bool is_unused(std::string_view folder, std::string_view namespace_name) const;

 private:
  struct known_job {
    std::string uid;
    std::string namespace_name;
  };

  const config::settings* config_;
  pods::service* pods_;
  std::map<std::string, known_job> by_name_;
};

}  // namespace interlink::volumes
