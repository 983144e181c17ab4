#pragma once

#include "daemon/k8s_client/client.hpp"
#include "daemon/server/message.hpp"

namespace interlink::kubelet {

/// The reply to GET /pods. The daemon keeps no whole Pod, so they come from the API server, a page at a time. If a
/// later page fails, the JSON is left unfinished.
task<result<http::reply>> stream_pod_list(k8s_client::client* api, std::string node);

}  // namespace interlink::kubelet
