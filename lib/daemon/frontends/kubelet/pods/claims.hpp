#pragma once

#include "daemon/config/settings.hpp"
#include "daemon/k8s_client/client.hpp"

namespace interlink::kubelet {

/// The PersistentVolume of each claim that the pod mounts and Policy.Claims does not name, by the pod's name for the
/// volume. For a pod without such claims it makes no call.
task<result<json::object>> fetch_persistent_volumes(k8s_client::client* api, const config::settings* config, field pod);

}  // namespace interlink::kubelet
