#pragma once

#include "common/io/task_group.hpp"
#include "daemon/k8s_client/watch.hpp"

namespace interlink::kubelet {

/// The variables by which a pod finds a Service, such as NAME_SERVICE_HOST. None if it has no cluster IP.
string_map variables_of_service(const field& service);

/// Follows the cluster's Services.
class services {
 public:
  void start(k8s_client::endpoint& server);

  [[nodiscard]] bool has_listed() const { return has_listed_; }
  /// Those of the API server, and with `links` those of the namespace.
  [[nodiscard]] string_map variables_for(const std::string& namespace_name, bool links) const;

 private:
  /// By namespace and name. Each is kept as the JSON of the few fields that count.
  using by_name = std::map<std::pair<std::string, std::string>, std::string>;

  by_name known_;
  by_name listed_;  // by a list that is under way
  bool has_listed_ = false;
  io::task_group tasks_;
};

}  // namespace interlink::kubelet
