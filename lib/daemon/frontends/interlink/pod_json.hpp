#pragma once

#include "daemon/jobs/pods/status.hpp"

/// A pod's status in the answers of the routes. No IO.
namespace interlink::api {

/// An item of the answer to /status. interLink makes the pod's phase out of the containers' states, so some are not
/// given as they are; docs/reference/http-api.md has the reasons.
json::object interlink_status(pods::pod_status status, bool waiting_until_ready);
/// An item of the answer to /pods.
json::object pod_summary(pods::pod_status status, bool waiting_until_ready);
/// For a pod of which the daemon has no record. With no answer, it would keep its last state for ever.
pods::pod_status unknown_pod(pods::pod_status named, const std::string& why, timestamp now);

}  // namespace interlink::api
