#pragma once

#include "daemon/config/settings.hpp"
#include "daemon/planner/hardware.hpp"
#include "daemon/planner/pod_spec.hpp"

/// What the config allows a pod to ask for, and what it adds to every job. These throw `validation_error`.
namespace interlink::plan {

/// Empty if the pod has none.
std::string annotation(const k8s::identity& id, std::string_view key);
[[noreturn]] void refuse_annotation(std::string_view key, std::string_view why, fault kind = fault::malformed);
/// The message of a refusal by the policy, with the line of the config file that would allow the request.
std::string forbidden_unless(std::string_view why, std::string_view key, std::string_view value);
/// The same for a list, which the line would replace, so it repeats the `present` entries. They are open to every pod.
std::string forbidden_unless_listed(std::string_view why, std::string_view key, strings present, std::string wanted);
/// The same for a map. Its `present` entries may be other tenants', so with any the message names only the new one.
std::string forbidden_unless_mapped(std::string_view why, std::string_view key, const string_map& present,
                                    std::string_view wanted);
/// An annotation that gives the pod a hand outside its containers, and so needs Policy.ShellAnnotations.
std::string shell_annotation(const k8s::identity& id, std::string_view key, const config::settings& config);
void check_host_path(std::string_view path, std::string_view where, const config::settings& config);
/// A RuntimeClass may stand for a protection, such as gVisor's, so only those that the config lists are taken.
void check_runtime_class(const field& name, const config::settings& config);

const config::job_settings& choose_flavor(const k8s::identity& id, const config::settings& config);
std::string submit_lines(const k8s::identity& id, const config::job_settings& flavor, const hardware_request& hardware);

}  // namespace interlink::plan
