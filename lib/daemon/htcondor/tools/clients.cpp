#include "daemon/htcondor/tools/clients.hpp"

#include <set>

namespace interlink::condor {

clients::clients(const config::settings& site, std::string folder) : site_(&site), folder_(std::move(folder)) {
  // Pods from before there were AccessPoints still need this one.
  by_name_.try_emplace("", site.htcondor, folder_);
  update();
}

void clients::update() {
  for (const auto& each : site_->access_points) {
    const auto tools = site_->htcondor_for(each);
    by_name_.try_emplace(each.name, tools, folder_, each.name).first->second.reconfigure(tools);
  }
}

std::vector<client*> clients::for_collectors() {
  std::vector<client*> found;
  std::set<std::string> collectors;
  for (const auto& each : site_->access_points) {
    auto& tools = of(each.name);
    if (collectors.insert(lowercase(tools.settings().collector_host)).second) found.push_back(&tools);
  }
  return found;
}

}  // namespace interlink::condor
