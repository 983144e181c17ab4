#pragma once

#include "daemon/frontends/kubelet/pods/admission.hpp"
#include "daemon/frontends/kubelet/pods/failures.hpp"
#include "daemon/frontends/kubelet/pods/tolerations.hpp"
#include "daemon/frontends/kubelet/status/event_generator.hpp"
#include "support/rehearsed_pod.hpp"

/// Takes any Pod object through all that the node decides about it, for a property and for a fuzz target.
namespace whole_pod {

using namespace interlink;

/// Is thrown when a rule is broken. Anything else that is thrown, other than `validation_error`, is a fault too.
inline void expect(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(rule);
}

/// With the objects that test/fuzz/pod.seed names.
inline result<kubelet::admitted_pod> admit(const field& object) {
  const config::settings config;
  const string_map entries{{"key", "value"}};
  k8s::pod_inputs inputs{.objects = {{{false, "settings"}, entries}, {{true, "keys"}, entries}},
                         .tokens = {{{"all", "token"}, "t"}}};
  const auto names = try_parse([&] {
    inputs.default_limits = kubelet::default_limits(config, object);
    return k8s::objects_of_pod(object);
  });
  return names.and_then([&](const auto& /*all*/) { return kubelet::plan_admitted(object, inputs, {}, config); });
}

/// Those of a pod that is queued, runs, ends in each way, or has its job removed.
inline std::vector<pods::pod_status> statuses_of_job(const jobs::pod_spec& spec) {
  const jobs::record queued{.spec = spec, .progress = {.job = "1.0"}};
  std::vector all{pods::status_of(rehearsed_pod(queued).fsm, {})};
  for (auto state : {rehearsed_pod::running(1), rehearsed_pod::ended(1, 0, false), rehearsed_pod::ended(1, 1, false),
                     rehearsed_pod::ended(1, 1, true)}) {
    state.containers = std::vector(spec.containers.size(), state.containers.at(0));
    rehearsed_pod pod(queued);
    pod.hear(std::move(state));
    all.push_back(pods::status_of(pod.fsm, {}));
  }
  rehearsed_pod removed(queued);
  removed.see({.status = jobs::job_status::removed});
  all.push_back(pods::status_of(removed.fsm, {}));
  return all;
}

inline void publish(const kubelet::bound_pod& pod, const pods::pod_status& status) {
  const auto desired = kubelet::status_to_publish(pod, pod.published, status, "us", rehearsed_pod::noon);
  const auto patch = kubelet::status_patch(pod.uid, pod.published, desired);
  const auto current_size = to_text(kubelet::to_json(pod.published)).size();
  expect(to_text(patch).size() < current_size + pod.uid.size() + (1 << 20), "a status fits into its object");
  expect(kubelet::status_to_publish(pod, desired, status, "us", rehearsed_pod::noon + one_second) == desired,
         "a status is written once");
  // The patch names every member, so it reads as the object that it leaves.
  const json::value patched(patch);
  const auto stored = kubelet::read_published_status(field(patched, ""));
  expect(kubelet::status_to_publish(pod, stored, status, "us", rehearsed_pod::noon + one_second) == stored,
         "a status that has been read back is not written again");
  (void)kubelet::event_generator().generate(pod, status);
}

/// Whether the pod could be planned. Throws `validation_error` if its identity or its status is not as the API server
/// makes them.
inline bool take_through_every_phase(const json::value& document) {
  const field object(document, "pod");
  const auto pod = kubelet::read_bound_pod(object);
  (void)try_parse([&] { return kubelet::raised_tolerations(object, 86400); });

  const auto admitted = admit(object);
  std::vector statuses{kubelet::final_status(pod, nullptr, "lost", rehearsed_pod::noon)};
  if (admitted) {
    expect(plan::decode(plan::encode(admitted->plan)).has_value(), "the runner can read the plan");
    expect(jobs::read_record(jobs::to_line(admitted->spec)).has_value(), "a restart can read the record");
    std::ranges::move(statuses_of_job(admitted->spec), std::back_inserter(statuses));
  } else {
    statuses.push_back(kubelet::status_after_failed_start(pod, admitted.error(), rehearsed_pod::noon));
  }
  for (const auto& status : statuses) {
    publish(pod, status);
    publish(pod, kubelet::final_status(pod, &status, "deleted", rehearsed_pod::noon));
    if (kubelet::would_be_replaced(pod, status)) publish(pod, kubelet::status_in_backoff(status, rehearsed_pod::noon));
  }
  return admitted.has_value();
}

}  // namespace whole_pod
