#pragma once

#include "common/plan/plan.hpp"
#include "daemon/k8s_client/client.hpp"
#include "daemon/planner/inputs.hpp"

/// The service account tokens of a pod's projected volumes.
namespace interlink::kubelet {

/// The pod that tokens are bound to.
struct token_owner {
  std::string namespace_name;
  std::string name;
  std::string uid;
};

/// The service account tokens of one pod.
struct issued_tokens {
  std::map<k8s::token_place, std::string> by_place;
  timestamp renew_at = INT64_MAX;  // when four fifths of the shortest life have passed, or a day
};

/// One for each token that the volumes project. Throws `validation_error`.
std::vector<plan::token_request> tokens_of(const field& pod, const std::vector<field>& volumes);

task<result<issued_tokens>> request_tokens(k8s_client::client* api, token_owner owner,
                                           std::vector<plan::token_request> wanted);
/// The same for all that the volumes project.
task<result<issued_tokens>> request_tokens(k8s_client::client* api, field pod, std::vector<field> volumes);

/// What stands in a plan for each of its `pending_tokens`.
std::map<k8s::token_place, std::string> token_placeholders(const std::vector<plan::token_request>& pending);
/// `issued` has each of the plan's `pending_tokens`. The plan is then as if it had been made with them.
void fill_in_tokens(plan::pod_plan& plan, const issued_tokens& issued);

}  // namespace interlink::kubelet
