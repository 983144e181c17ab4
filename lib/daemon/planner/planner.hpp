#pragma once

#include "common/plan/plan.hpp"
#include "daemon/config/settings.hpp"
#include "daemon/planner/job.hpp"
#include "daemon/planner/pod_spec.hpp"

namespace interlink::plan {

/// Which pods of its namespace a pod starts together with.
struct gang_membership {
  shared_text name;
  int size = 0;     // 0: it is in no gang
  int timeout = 0;  // in seconds
};
BOOST_DESCRIBE_STRUCT(gang_membership, (), (name, size, timeout))

/// The planner's output: the plan for the runner, and the request for HTCondor.
struct planned_pod {
  k8s::pod pod;
  pod_plan plan;
  job_request job;
  int queue_timeout = 0;
  int hold_timeout = 0;
  gang_membership gang;
  /// interLink sent a script for the whole pod, which the plan runs in place of the containers.
  bool scripted = false;
};

/// Through which frontend a pod has come. Only the node's pods can be part of the cluster's network.
enum class pod_origin : std::uint8_t { interlink, node };

/// Turns a /create body into what is stored and submitted, or refuses it by naming the field.
result<planned_pod> plan_pod(const json::value& request, const config::settings& config, timestamp now,
                             pod_origin origin = pod_origin::interlink);
/// Has each image tried with those of `logins` that cover it, before the logins that it has already.
void add_logins(image_source& source, const k8s::registry_logins& logins);
void add_logins(pod_plan& plan, const k8s::registry_logins& logins);

}  // namespace interlink::plan
