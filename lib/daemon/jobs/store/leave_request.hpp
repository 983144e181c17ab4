#pragma once

#include "common/util/result.hpp"

/// How the command `leave` tells the daemon to take no more pods: by an empty file in the data directory, which the
/// daemon renames to answer. So only that directory's owner can ask, and the request outlasts a restart of either side.
/// These block.
namespace interlink::store {

result<> request_leave(const std::string& root);
/// Whether there is a request, answered or not.
bool has_leave_request(const std::string& root);
result<> acknowledge_leave(const std::string& root);
bool is_leave_acknowledged(const std::string& root);
/// Once all is done. A daemon that starts after this takes pods again.
result<> end_leave(const std::string& root);

/// The file that stands for an acknowledged request.
inline std::string leaving_path(const std::string& root) { return root + "/leaving"; }

}  // namespace interlink::store
