#pragma once

#include "common/util/json.hpp"
#include "common/util/time.hpp"

namespace interlink::cli {

/// A YAML or JSON file of Kubernetes objects.
struct manifest_file {
  std::string name;
  std::string text;
};

/// Does the work of Kubernetes and the Virtual Kubelet: makes the body of /create from one Pod and the ConfigMaps and
/// Secrets beside it. Variables are resolved, and only the objects that volumes use are handed over.
result<json::value> make_create_request(const std::vector<manifest_file>& files, const std::string& uid, timestamp now);

}  // namespace interlink::cli
