#pragma once

#include "daemon/jobs/pods/access_points.hpp"
#include "daemon/jobs/pods/lease_holder.hpp"
#include "daemon/jobs/pods/probing.hpp"

namespace interlink::pods {

/// Passes events to each pod's job_fsm, and its actions on to the disk, the journal receiver and the drivers.
class dispatcher final : public schedd::pod_registry {
 public:
  dispatcher(const config::settings& config, store::data_directory& disk, table& pods, io::task_group& tasks,
             connector connect);
  /// Fails if a pod may have a job at an access point that there is not.
  result<> start();

  void set_lease_holder(lease_holder found);
  [[nodiscard]] bool stands_by() const { return lease_holder_ == lease_holder::another; }
  /// Whether this daemon may conclude that a pod is unwanted. That takes more than to carry a delete out.
  [[nodiscard]] bool is_in_charge() const { return lease_holder_ == lease_holder::this_daemon; }

  /// Whether the pod's submit waits for an access point's first answer. A record from a backup may be older than the
  /// pod's move to another access point, where the pod then has a job already.
  [[nodiscard]] bool awaits_every_queue(const entry& self) const {
    return !has_read_every_queue_ && self.fsm.is_from_disk() && self.fsm.wants_a_job();
  }

  /// Hands a pod that wants a job to its driver, unless it has to wait for something.
  void submit(entry& self);

  access_points& schedds() { return schedds_; }
  [[nodiscard]] const access_points& schedds() const { return schedds_; }
  journals::receiver& journals() { return journals_; }

  const jobs::job_fsm* find(std::string_view uid) override;
  void dispatch(std::string_view uid, const jobs::any_event& incoming) override;
  void dispatch_to_all(std::string_view access_point, const jobs::any_event& incoming) override;
  std::optional<jobs::removal> handle_unmatched_job(const schedd::listed_job& job, const std::string& access_point,
                                                    jobs::tick query) override;
  [[nodiscard]] bool may_change_job_of(const jobs::record& pod) const override {
    return may_change_job(lease_holder_, !pod.spec.node.empty());
  }
  bool is_storing() override { return disk_->is_adding_pods(); }
  void touch(std::string_view uid) override { pods_->touch(uid); }
  void touch_all() override { pods_->wake_all(); }

 private:
  void on_flush(const std::string& uid, std::uint32_t revision, const result<>& outcome);
  /// Gives a record to a job that the data directory does not know, which may be newer than the directory.
  void recover(const schedd::listed_job& job, const std::string& access_point);
  /// An exception in a pod's step, or in one of its actions, harms no other.
  static jobs::actions step(entry& self, const jobs::any_event& incoming, timestamp now);
  void carry_out(const std::string& uid, const jobs::actions& requested);
  void carry_out(entry& self, const jobs::action& next);
  void submit_pods_from_disk();
  /// Oldest first.
  std::vector<entry*> waiting_for_jobs();
  /// Gives the pods that certainly have no job the room that has come free, or a healthier access point.
  task<> run_placement();
  void place_again(entry& self);
  void publish(entry& self);
  void erase(const std::string& uid, const error& why);

  const config::settings* config_;
  store::data_directory* disk_;
  table* pods_;
  io::task_group* tasks_;
  journals::receiver journals_;
  access_points schedds_;
  probing probing_{*pods_, journals_, *tasks_};
  subscription flushes_;
  bool has_read_every_queue_ = false;  // at least once since the start
  lease_holder lease_holder_ = lease_holder::this_daemon;
};

}  // namespace interlink::pods
