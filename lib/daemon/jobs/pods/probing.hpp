#pragma once

#include "common/probe/prober.hpp"
#include "daemon/jobs/journals/receiver.hpp"
#include "daemon/jobs/pods/table.hpp"

namespace interlink::pods {

/// Runs the probes that the runners leave to the daemon. Verdicts go into the table, and so into the stored record,
/// from which they resume after a restart.
class probing {
 public:
  probing(table& pods, journals::receiver& runners, io::task_group& tasks)
      : pods_(&pods), runners_(&runners), tasks_(&tasks) {}

  /// Starts and stops probes to match the pod as it is now.
  void follow(const std::string& uid);

 private:
  struct active {
    journal::run_id run;
    std::unique_ptr<probe::prober> prober;
  };

  std::unique_ptr<probe::prober> start(entry& owner, const journal::run_id& run, const std::string& container);
  [[nodiscard]] bool is_probed(const std::string& uid, const journal::run_id& run) const;
  task<> request_kill(std::string uid, journal::run_id run, journal::kill_request request);

  table* pods_;
  journals::receiver* runners_;
  io::task_group* tasks_;
  std::map<std::string, std::vector<active>> by_pod_;
  io::semaphore edits_{4};  // bounds the calls of condor_qedit
};

}  // namespace interlink::pods
