#pragma once

#include "pods/log_stream.hpp"
#include "pods/probing.hpp"
#include "pods/view.hpp"
#include "pods/watcher.hpp"

namespace interlink::pods {

inline constexpr std::size_t max_pods = 100'000;
inline constexpr std::size_t max_waiting_creates = 2048;

/// The daemon's pods: each accepted pod gets exactly one job, and each deleted pod ends with none.
/// It lives as long as the loop runs.
class service {
 public:
  /// `runner` is the program to send with each job.
  service(const config::settings& site, condor::client& tools, store& disk, std::string runner);

  /// Loads the data folder, and starts to follow the jobs.
  result<> start();
  /// Lets waiting creates answer, and a submit that is under way finish. Jobs are left running.
  task<> stop();

  /// Returns the job's id once the pod is on the disk and submitted. If the schedd keeps it waiting, or the pod has
  /// been deleted already, the id is empty.
  task<result<std::string>> create(pod_spec spec, std::string plan);
  [[nodiscard]] bool knows(std::string_view uid);
  /// Like `create`, for a pod that the service `knows`.
  task<result<std::string>> await_job(std::string uid);
  /// Returns once the deletion is on the disk.
  task<result<>> remove(std::string uid);

  /// The pod's item of /status, valid until the next call. Null if the answer needs the Pod itself.
  const std::string* status(std::string_view uid);
  /// The item for any Pod; empty while its create may be under way. Throws `refusal`.
  std::string status(const field& pod);
  /// The items of /pods for these pods, each after a comma.
  std::string summaries(std::span<const std::string> uids);
  strings uids();
  std::map<std::string_view, std::size_t> count_by_state();
  task<result<std::shared_ptr<log_stream>>> logs(log_request request) {
    return log_stream::open(&shared_, &journals_, std::move(request));
  }

  [[nodiscard]] const schedd_state& schedd() const { return shared_.schedd; }
  [[nodiscard]] bool owns(std::string_view global_job_id) const { return watcher_.includes(global_job_id); }
  /// Why no machine takes a job with these needs.
  std::function<std::string(const plan::resources&)> explain_wait;

 private:
  [[nodiscard]] surroundings around(const entry& self) const;

  context shared_;
  submitter submitter_;
  journals journals_{shared_};
  watcher watcher_{shared_, submitter_, journals_};
  probing probing_{shared_};
  std::size_t waiting_creates_ = 0;
  bool stopped_ = false;
};

}  // namespace interlink::pods
