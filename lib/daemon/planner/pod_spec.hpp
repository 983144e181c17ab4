#pragma once

#include <map>
#include <optional>

#include "common/k8s/image_name.hpp"
#include "common/k8s/pod_types.hpp"
#include "common/k8s/probe.hpp"
#include "common/k8s/quantity.hpp"
#include "common/util/json.hpp"
#include "daemon/planner/security.hpp"

/// A Pod as interLink sends it, checked and with Kubernetes' defaults applied.
/// The readers throw `validation_error`, naming the field.
namespace interlink::k8s {

inline constexpr std::size_t max_containers = 64;

using resource_list = std::map<std::string, quantity, std::less<>>;

/// A pod's metadata.
struct identity {
  std::string uid;
  std::string name;
  std::string namespace_name;  // the namespace
  string_map annotations;
};

/// An entry of a container's `ports`.
struct container_port {
  k8s::port port;
  std::uint16_t host_port = 0;  // 0: none
  std::string host_ip;          // empty: all of the machine's addresses
};

/// A Kubernetes Container, parsed and validated.
struct container {
  std::string where;  // its path in the request, for messages
  std::string name;
  container_role role = container_role::main;
  std::optional<restart_policy> restart;  // its own, in place of the pod's; a sidecar has none
  std::vector<restart_rule> restart_rules;
  std::string image;
  pull_policy pull = pull_policy::if_not_present;
  strings command;  // with $(VAR) expanded, like args, exec probes and sub-paths
  strings args;
  string_map env;
  std::vector<file_variable> file_variables;
  std::string working_dir;
  resource_list requests;
  resource_list limits;
  strings restarts_on_resize;  // the resources whose resizePolicy is RestartContainer
  std::vector<mount> mounts;
  probe_set probes;
  std::optional<handler> post_start;
  std::optional<handler> pre_stop;
  std::string stop_signal;
  std::string termination_path;
  bool logs_as_message = false;
  std::vector<container_port> ports;
  security_context security;
  std::optional<k8s::console> console;  // if it asks for an input or a terminal
};

/// A Kubernetes Pod, parsed and validated.
struct pod {
  identity id;
  std::vector<container> containers;  // init containers and sidecars first
  restart_policy restart = restart_policy::always;
  std::string hostname;
  std::string subdomain;
  bool overrides_hostname = false;  // `hostname` is the hostnameOverride
  std::vector<host_alias> host_aliases;
  bool host_network = false;
  strings notices;  // the settings that no execute machine can keep, each in a sentence
  int grace_period = 30;
  int deadline = 0;  // activeDeadlineSeconds, or 0
  resource_list overhead;
  resource_list requests;  // of spec.resources, for all containers together, like the limits
  resource_list limits;
};

/// Whether the text is safe as a file name, in a submit file and in a ClassAd string.
bool is_safe_name(std::string_view text);

/// Nothing if `source` is absent.
std::optional<restart_policy> read_restart_policy(const field& source);
/// An IP address, which must be present.
std::string read_address(const field& source);
std::string read_image(const field& source);
/// If `source` is absent, the default for that image.
pull_policy read_pull_policy(const field& source, std::string_view image);
/// `item` is an entry of `env` with a `fileKeyRef`.
file_variable read_file_variable(const field& item);
container read_container(const field& source, container_role role, const field& pod);
std::string read_uid(const field& pod);
pod read_pod(const field& source);
/// `source` must be present.
quantity read_quantity(const field& source);
resource_list read_resources(const field& source);
/// The value of a downward API `fieldRef` or `resourceFieldRef` in `source`, if it has one.
/// `container` is whose resources are meant where the reference names none.
std::optional<std::string> downward_value(const field& source, const field& pod, std::string_view container = {},
                                          const resource_list& default_limits = {});

}  // namespace interlink::k8s
