#pragma once

#include "daemon/jobs/pods/placement.hpp"
#include "daemon/jobs/pods/table.hpp"

namespace interlink::pods {

/// Makes the connection to the access point of that name.
using connector = std::function<std::unique_ptr<schedd::connection>(const std::string& name)>;

/// For the admin routes and the metrics.
struct access_point_report {
  std::string name;
  schedd::contact contact;
  std::size_t jobs = 0;
};

/// A driver for each access point, and the count of its jobs.
class access_points {
 public:
  access_points(const config::settings& config, store::data_directory& disk, table& pods,
                schedd::pod_registry& registry, io::task_group& tasks, connector connect);

  /// Fails if a pod may have a job at a schedd that `config` would no longer reach under the same name. Otherwise notes
  /// the names in the data directory, and `config` must then come into force.
  result<> approve(const config::settings& config);
  /// Starts and stops drivers, as the settings in force say.
  void follow_settings();

  /// Null only for a settled pod whose access point has been dropped.
  [[nodiscard]] schedd::driver* driver_of(const jobs::record& pod) const;
  [[nodiscard]] std::vector<schedd::driver*> drivers() const;
  /// Whether each one's queue has been read once.
  [[nodiscard]] bool have_listed_jobs() const;
  /// Whether a job that goes there now is to be streamed or spooled.
  [[nodiscard]] jobs::route route_to(const std::string& name) const;
  [[nodiscard]] bool is_remote(const std::string& name) const { return in_use_.at(name).remote; }
  void record_refused_stream(const std::string& name);

  /// Nothing if no entry takes the namespace. The entry is good until the next `co_await`.
  [[nodiscard]] std::optional<candidate> best_for(std::string_view pod_namespace) const;
  /// Counts one more job, unless that would be above MaxJobs.
  bool reserve_job_slot(const std::string& name);
  void release_job_slot(const std::string& name) { --in_use_.at(name).jobs; }
  /// Jobs that have ended count until this is called.
  void count_jobs();

  [[nodiscard]] std::vector<access_point_report> reports() const;
  /// Of those that take new pods.
  [[nodiscard]] schedd::contact contact() const;

 private:
  struct served {
    std::unique_ptr<schedd::driver> driver;
    bool remote = false;
    std::size_t jobs = 0;  // that count against its MaxJobs
    instant refuses_streams_until;
  };

  /// How many pods may have a job at each.
  [[nodiscard]] std::map<std::string, std::size_t> unsettled_pods() const;
  [[nodiscard]] result<> check_flags(const config::settings& config) const;
  void serve(const std::string& name, bool remote);

  const config::settings* config_;
  store::data_directory* disk_;
  table* pods_;
  schedd::pod_registry* registry_;
  io::task_group* tasks_;
  connector connect_;
  std::map<std::string, served> in_use_;
  std::vector<std::unique_ptr<schedd::driver>> stopped_;  // their last calls may still be under way
};

}  // namespace interlink::pods
