#pragma once

#include "common/io/loop.hpp"
#include "daemon/config/settings.hpp"

namespace interlink::kubelet {

/// Asks the API server whether the credential may do all that the node does. Returns the server's address.
task<result<std::string>> check_permissions(const config::settings* config);

}  // namespace interlink::kubelet
