#pragma once

#include "common/util/json.hpp"

namespace interlink::k8s_client {

/// Parses what the API server has sent. Each `managedFields`, and whatever lies deeper than `max_json_depth`, reads as
/// null. Kubernetes stores any JSON of a user's there, which would otherwise fail the whole list that the object is in.
result<json::value> parse_response(std::string_view text);

}  // namespace interlink::k8s_client
