#pragma once

#include "daemon/jobs/pods/access_points.hpp"
#include "daemon/jobs/pods/lease_holder.hpp"
#include "daemon/jobs/pods/probing.hpp"

namespace interlink::pods {

/// Passes events to the pods' machines, and their actions on to the disk, the transport and the drivers.
/// It lives as long as the loop runs.
class dispatcher final : public schedd::directory {
 public:
  dispatcher(const config::settings& site, store::data_folder& disk, table& pods, connector connect);
  /// Fails if a pod may have a job at an access point that there is not.
  result<> start();

  void set_lease_holder(lease_holder found);
  [[nodiscard]] bool stands_by() const { return lease_holder_ == lease_holder::another; }
  /// Whether this daemon may conclude that a pod is unwanted. That takes more than to carry a delete out.
  [[nodiscard]] bool is_in_charge() const { return lease_holder_ == lease_holder::this_daemon; }

  access_points& schedds() { return schedds_; }
  [[nodiscard]] const access_points& schedds() const { return schedds_; }
  transport::journals& journals() { return journals_; }

  const tracking::machine* find(std::string_view uid) override;
  void tell(std::string_view uid, const tracking::any_event& happened) override;
  void tell_all(std::string_view access_point, const tracking::any_event& happened) override;
  std::optional<tracking::removal> take_unmatched_job(const schedd::listed_job& job, const std::string& access_point,
                                                      tracking::tick query) override;
  std::map<std::string, std::string> adopted_jobs() override;
  [[nodiscard]] bool may_change_job_of(const tracking::record& pod) const override {
    return may_change_job(lease_holder_, !pod.spec.node.empty());
  }
  bool is_storing() override { return disk_->busy(); }
  void touch(std::string_view uid) override { pods_->touch(uid); }

 private:
  /// Gives a record to a job that the data folder does not know, which may be newer than the folder.
  void recover(const schedd::listed_job& job, const std::string& access_point);
  /// An exception in a pod's step, or in one of its actions, harms no other.
  static tracking::actions step(entry& self, const tracking::any_event& happened, timestamp now);
  void carry_out(const std::string& uid, const tracking::actions& asked);
  void carry_out(entry& self, const tracking::action& next);
  void submit(entry& self);
  /// Oldest first.
  std::vector<entry*> waiting_for_jobs();
  /// Gives the pods that certainly have no job the room that has come free, or a sounder access point.
  task<> keep_placing();
  void place_again(entry& self);
  void show(entry& self);
  void erase(const std::string& uid, const error& why);

  const config::settings* site_;
  store::data_folder* disk_;
  table* pods_;
  transport::journals journals_;
  probing probing_{*pods_, journals_};
  access_points schedds_;
  std::set<std::string> adopted_;  // from the Python plugin
  lease_holder lease_holder_ = lease_holder::this_daemon;
};

}  // namespace interlink::pods
