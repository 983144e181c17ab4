#pragma once

#include "pods/log_stream.hpp"

/// What the API server asks of a kubelet. No IO.
namespace interlink::kubelet {

/// The options of /containerLogs. The pod and the container are left for the caller to fill.
result<pods::log_request> read_log_options(std::string_view query, timestamp now);

}  // namespace interlink::kubelet
