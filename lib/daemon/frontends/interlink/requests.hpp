#pragma once

#include "common/util/json.hpp"
#include "daemon/jobs/pods/log_stream.hpp"

/// Readers for the bodies of interLink's requests.
namespace interlink::api {

/// The UID of each Pod in a /status body. It validates all of the JSON, but builds none of it.
result<strings> read_status_uids(std::string_view body);
result<pods::log_request> read_log_request(std::string_view body, timestamp now);
}  // namespace interlink::api
