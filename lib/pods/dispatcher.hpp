#pragma once

#include "pods/probing.hpp"
#include "schedd/driver.hpp"

namespace interlink::pods {

/// Passes events to the pods' machines, and their actions on to the disk, the transport and the drivers.
/// It lives as long as the loop runs.
class dispatcher final : public schedd::directory {
 public:
  dispatcher(const config::settings& site, store::data_folder& disk, table& pods);

  /// `remote`: it shares no file system with the daemon.
  void add_access_point(std::string name, std::unique_ptr<schedd::connection> schedd, bool remote);
  /// Fails if a pod may have a job at an access point that there is not.
  result<> start();

  /// The way that a new pod should go.
  [[nodiscard]] tracking::route route_for(const std::string& access_point) const;
  [[nodiscard]] schedd::driver& driver_of(const tracking::record& pod) const;
  void for_each_driver(const std::function<void(schedd::driver&)>& visit) const;
  transport::journals& journals() { return journals_; }

  const tracking::machine* find(std::string_view uid) override;
  void tell(std::string_view uid, const tracking::any_event& happened) override;
  void tell_all(std::string_view access_point, const tracking::any_event& happened) override;
  std::map<std::string, std::string> adopted_jobs() override;
  bool is_storing() override { return disk_->busy(); }
  void touch(std::string_view uid) override { pods_->touch(uid); }

 private:
  struct access_point {
    std::unique_ptr<schedd::driver> driver;
    bool remote = false;
    instant refuses_streams_until;
  };

  void carry_out(const std::string& uid, const tracking::actions& asked);
  void carry_out(entry& self, const tracking::action& next);
  void submit(entry& self);
  void show(entry& self);
  void erase(const std::string& uid, const error& why);

  const config::settings* site_;
  store::data_folder* disk_;
  table* pods_;
  transport::journals journals_;
  probing probing_{*pods_, journals_};
  std::map<std::string, access_point, std::less<>> access_points_;
  std::set<std::string> adopted_;
};

}  // namespace interlink::pods
