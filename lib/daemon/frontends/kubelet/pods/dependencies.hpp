#pragma once

#include "common/k8s/image_name.hpp"
#include "daemon/k8s_client/shared_reads.hpp"
#include "daemon/planner/inputs.hpp"

/// Fetches what a pod names, and nothing else. The objects are asked for one by one and never listed or watched, so
/// the node needs no right to see which Secrets there are.
namespace interlink::kubelet {

/// Which of other pods' reads may stand in for one's own: those that began after `needed_since`. By default, none.
struct read_sharing {
  k8s_client::shared_reads* reads = nullptr;
  instant needed_since;
};

/// Those that do not exist are left out. Any other failure is that of the whole.
task<result<std::map<k8s::object_name, string_map>>> fetch_objects(k8s_client::client* api, std::string namespace_name,
                                                                   std::set<k8s::object_name> names,
                                                                   read_sharing sharing = {});

/// What a pod's `imagePullSecrets` hold.
struct pull_logins {
  k8s::registry_logins logins;
  strings errors;  // as under a kubelet, a pull is tried without a Secret that is missing or unreadable
};

/// The logins of one scope are in the order of their Secrets.
task<result<pull_logins>> fetch_pull_logins(k8s_client::client* api, std::string namespace_name, strings secret_names,
                                            read_sharing sharing = {});

}  // namespace interlink::kubelet
