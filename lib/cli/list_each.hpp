#pragma once

#include "daemon/k8s_client/client.hpp"

namespace interlink::cli {

/// Gives each object of a resource to `take`, page by page. `selector` is a field selector and `labels` a
/// label selector, or empty.
task<result<>> list_each(k8s_client::client* api, std::string group, std::string resource,
                         std::function<void(const field&)> take, std::string selector, std::string labels = {});

}  // namespace interlink::cli
