#include "daemon/htcondor/tools/clients.hpp"

#include <set>

namespace interlink::condor {

clients::clients(const config::settings& config, std::string directory)
    : config_(&config), directory_(std::move(directory)) {
  // Pods from before there were AccessPoints still need this one.
  by_name_.try_emplace("", config.htcondor, directory_);
  update();
}

void clients::update() {
  for (const auto& each : config_->access_points) {
    const auto tools = config_->htcondor_for(each);
    by_name_.try_emplace(each.name, tools, directory_, each.name).first->second.reconfigure(tools);
  }
}

std::vector<client*> clients::for_collectors() {
  std::vector<client*> found;
  std::set<std::string> collectors;
  for (const auto& each : config_->access_points) {
    auto& tools = of(each.name);
    if (collectors.insert(lowercase(tools.settings().collector_host)).second) found.push_back(&tools);
  }
  return found;
}

}  // namespace interlink::condor
