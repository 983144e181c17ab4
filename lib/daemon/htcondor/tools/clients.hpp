#pragma once

#include "daemon/htcondor/tools/client.hpp"

namespace interlink::condor {

/// A client for each access point. One that leaves the settings is kept, since a call may still be under way.
class clients {
 public:
  /// `config` must outlive this. The tools run in `directory`.
  clients(const config::settings& config, std::string directory);
  /// Follows a change of the settings.
  void update();

  /// The name is one that the settings have or had, or is empty.
  client& of(const std::string& access_point) { return by_name_.at(access_point); }
  /// One for each collector that the settings name.
  std::vector<client*> for_collectors();

 private:
  const config::settings* config_;
  std::string directory_;
  std::map<std::string, client> by_name_;
};

}  // namespace interlink::condor
