#include "daemon/planner/pod_spec.hpp"

#include <algorithm>
#include <set>

#include "common/util/ip_range.hpp"
#include "daemon/planner/expand.hpp"
#include "daemon/planner/handlers.hpp"

namespace interlink::k8s {
namespace {

constexpr std::size_t max_file_variables = 100;

std::string read_name(const field& source, std::string_view fallback = {}) {
  auto name = fallback.empty() ? source.required_text() : source.text(fallback);
  if (!is_safe_name(name)) source.refuse(cat(quote(name), " may hold only letters, digits, '-', '_' and '.'"));
  return name;
}

/// Text that will be handed to exec, which ends it at the first NUL.
std::string exec_text(const field& source) {
  auto text = source.text();
  if (text.contains('\0')) source.refuse("must not contain a NUL character");
  return text;
}

/// Expands `$(VAR)` against one container's variables, within one budget for all of its text.
class expander {
 public:
  explicit expander(const string_map& env) : env_(&env) {}

  std::string operator()(const field& source, bool strict = false) {
    const lookup value_of = [&](std::string_view name) -> std::optional<std::string_view> {
      const auto found = env_->find(name);
      if (strict && (found == env_->end() || found->second.empty())) source.refuse(quote(name) + " has no value");
      if (found == env_->end()) return std::nullopt;
      return found->second;
    };
    auto text = expand(exec_text(source), value_of, budget_);
    if (!text) source.refuse("the container's command and arguments exceed 2 MiB");
    budget_ -= text->size();
    return std::move(*text);
  }

  strings all(const field& source) {
    strings words;
    for (const auto& item : source.items()) words.push_back((*this)(item));
    return words;
  }

 private:
  const string_map* env_;
  std::size_t budget_ = 2 << 20;
};

/// interLink has expanded the values already, so they are taken as they are.
void read_env(const field& source, const field& pod, container& found) {
  auto& env = found.env;
  std::size_t size = 0;
  for (const auto& item : source["env"].items()) {
    const auto name = exec_text(item["name"]);
    if (name.empty() || name.contains('=')) item["name"].refuse("must be non-empty and hold no '='");
    auto value = exec_text(item["value"]);
    if (item["valueFrom"]["fileKeyRef"]) {
      if (found.file_variables.size() == max_file_variables)
        item.refuse(cat("a container may have at most ", max_file_variables, " variables from files"));
      auto& variable = found.file_variables.emplace_back(read_file_variable(item));
      if (env.contains(name)) variable.earlier = env[name];
      value = variable.mark();
    }
    if (value.empty()) value = downward_value(item["valueFrom"], pod, source["name"].text()).value_or("");
    size += name.size() + value.size();
    if (size > 2 << 20) item.refuse("the container's variables exceed 2 MiB");
    env[name] = std::move(value);
  }
}

std::vector<restart_rule> read_restart_rules(const field& source) {
  std::vector<restart_rule> rules;
  for (const auto& item : source.items()) {
    if (item["action"].required_text() != "Restart") item["action"].refuse("only Restart is supported");
    auto& rule = rules.emplace_back();
    rule.is_negated = item["exitCodes"]["operator"].choice({"In", "NotIn"}) == "NotIn";
    for (const auto& code : item["exitCodes"]["values"].items())
      rule.exit_codes.push_back(static_cast<int>(code.number(0, INT32_MIN)));
  }
  return rules;
}

mount read_mount(const field& source, expander& expanded) {
  mount found{.volume = read_name(source["name"]), .read_only = source["readOnly"].flag()};
  const auto target = source["mountPath"].required_text();
  const auto inside =
      contained_path(std::string_view(target).substr(std::min(target.find_first_not_of('/'), target.size())));
  if (!inside || inside->empty()) source["mountPath"].refuse("must be a path below / without '..'");
  found.path = "/" + *inside;

  if (!source["bindMountOptions"].items().empty()) source["bindMountOptions"].refuse("is not supported");
  const auto recursion = source["recursiveReadOnly"].choice({"Disabled", "IfPossible", "Enabled"});
  if (recursion != "Disabled" && !found.read_only) source["recursiveReadOnly"].refuse("needs readOnly: true");
  if (recursion == "IfPossible") found.recursion = recursive_read_only::if_possible;
  if (recursion == "Enabled") found.recursion = recursive_read_only::enabled;

  const bool computed = !source["subPathExpr"].text().empty();
  const auto part = source[computed ? "subPathExpr" : "subPath"];
  const auto sub_path = contained_path(computed ? expanded(part, true) : part.text());
  if (!sub_path) part.refuse("must be a relative path without '..'");
  found.sub_path = *sub_path;
  return found;
}

std::vector<container_port> read_ports(const field& source) {
  std::vector<container_port> ports;
  for (const auto& item : source.items()) {
    const auto number = static_cast<std::uint16_t>(item["containerPort"].number(0, 0, UINT16_MAX));
    const auto protocol = item["protocol"].choice({"TCP", "UDP", "SCTP"});
    if (number == 0 || protocol == "SCTP") continue;
    auto& port = ports.emplace_back();
    port.port = {.number = number, .udp = protocol == "UDP"};
    port.host_port = static_cast<std::uint16_t>(item["hostPort"].number(0, 0, UINT16_MAX));
    // As to the scheduler, a hostIP means nothing without a hostPort, and 0.0.0.0 means all addresses.
    const bool has_host_ip = port.host_port != 0 && item["hostIP"].text("0.0.0.0") != "0.0.0.0";
    if (has_host_ip) port.host_ip = read_address(item["hostIP"]);
  }
  return ports;
}

std::vector<host_alias> read_host_aliases(const field& source) {
  std::vector<host_alias> aliases;
  for (const auto& item : source.items()) {
    host_alias alias{.address = read_address(item["ip"])};
    for (const auto& name : item["hostnames"].items()) alias.names.push_back(read_name(name));
    aliases.push_back(std::move(alias));
  }
  return aliases;
}

}  // namespace

file_variable read_file_variable(const field& item) {
  const auto source = item["valueFrom"]["fileKeyRef"];
  const auto path = contained_path(source["path"].required_text());
  if (!path || path->empty()) source["path"].refuse("must be a relative path without '..'");
  return {.name = item["name"].required_text(),
          .volume = read_name(source["volumeName"]),
          .path = *path,
          .key = source["key"].required_text(),
          .is_optional = source["optional"].flag()};
}

container read_container(const field& source, container_role role, const field& pod) {
  container found{.where = source.path(), .name = read_name(source["name"]), .role = role};
  found.restart = read_restart_policy(source["restartPolicy"]);
  if (role == container_role::init && found.restart == restart_policy::always) {
    found.role = container_role::sidecar;
    found.restart.reset();
  }
  found.image = read_image(source["image"]);
  if (!source["volumeDevices"].items().empty()) source["volumeDevices"].refuse("block devices are not supported");

  found.pull = read_pull_policy(source["imagePullPolicy"], found.image);
  found.ports = read_ports(source["ports"]);
  found.security = read_security_context(source, pod);
  found.restart_rules = read_restart_rules(source["restartPolicyRules"]);
  read_env(source, pod, found);
  expander expanded(found.env);
  found.command = expanded.all(source["command"]);
  found.args = expanded.all(source["args"]);
  found.working_dir = exec_text(source["workingDir"]);
  found.requests = read_resources(source["resources"]["requests"]);
  found.limits = read_resources(source["resources"]["limits"]);
  for (const auto& item : source["resizePolicy"].items()) {
    if (item["restartPolicy"].text() == "RestartContainer")
      found.restarts_on_resize.push_back(item["resourceName"].text());
  }
  for (const auto& item : source["volumeMounts"].items()) found.mounts.push_back(read_mount(item, expanded));
  found.termination_path = source["terminationMessagePath"].text("/dev/termination-log");
  found.logs_as_message = source["terminationMessagePolicy"].choice({"File", "FallbackToLogsOnError"}) != "File";
  const console requested{source["stdin"].flag(), source["stdinOnce"].flag(), source["tty"].flag()};
  if (requested.input || requested.terminal) found.console = requested;
  if (found.role == container_role::init) return found;

  const auto probe_at = [&](std::string_view key) {
    auto read = read_probe(source[key], source["ports"]);
    if (read && read->action.kind == mechanism::exec)
      read->action.command = expanded.all(source[key]["exec"]["command"]);
    return read;
  };
  found.probes = {probe_at("startupProbe"), probe_at("readinessProbe"), probe_at("livenessProbe")};
  found.post_start = read_hook(source["lifecycle"]["postStart"], source["ports"]);
  found.pre_stop = read_hook(source["lifecycle"]["preStop"], source["ports"]);
  found.stop_signal = source["lifecycle"]["stopSignal"].text();
  return found;
}

bool is_safe_name(std::string_view text) {
  return is_word(text, "-_.") && text.size() <= 253 && is_word(text.substr(0, 1), "");
}

std::optional<restart_policy> read_restart_policy(const field& source) {
  if (source.text().empty()) return std::nullopt;
  const auto policy = source.choice({"Always", "OnFailure", "Never"});
  if (policy == "Always") return restart_policy::always;
  if (policy == "OnFailure") return restart_policy::on_failure;
  return restart_policy::never;
}

std::string read_address(const field& source) {
  auto address = source.required_text();
  if (address.contains('/') || !ip_range::parse(address)) source.refuse(quote(address) + " is not an IP address");
  return address;
}

std::string read_image(const field& source) {
  auto image = source.required_text();
  if (has_control_characters(image) || image.starts_with('-') || image.size() > 1024)
    source.refuse("is not an image name");
  return image;
}

pull_policy read_pull_policy(const field& source, std::string_view image) {
  const auto policy = source.choice({"", "Always", "IfNotPresent", "Never"});
  if (policy == "Always") return pull_policy::always;
  if (policy == "Never") return pull_policy::never;
  if (policy == "IfNotPresent") return pull_policy::if_not_present;
  const auto name = image_name::parse(image);
  const bool follows_latest = name && name->tag == "latest" && name->digest.empty();
  return follows_latest ? pull_policy::always : pull_policy::if_not_present;
}

std::string read_uid(const field& pod) { return read_name(pod["metadata"]["uid"]); }

quantity read_quantity(const field& source) {
  const auto text = source.value().is_number() ? to_text(source.value()) : source.text();
  const auto amount = quantity::parse(text);
  if (!amount) source.refuse(quote(text) + " is not a quantity such as 2, 500m or 1.5Gi");
  return *amount;
}

resource_list read_resources(const field& source) {
  resource_list amounts;
  for (const auto& [name, value] : source.members()) {
    if (value) amounts[name] = read_quantity(value);
  }
  return amounts;
}

pod read_pod(const field& source) {
  const auto spec = source["spec"];
  const auto meta = source["metadata"];
  pod found;
  found.id.uid = read_uid(source);
  found.id.name = read_name(meta["name"]);
  found.id.namespace_name = read_name(meta["namespace"], "default");
  found.id.annotations = meta["annotations"].text_map();
  const auto inits = spec["initContainers"].items();
  const auto mains = spec["containers"].items();
  if (mains.empty()) spec["containers"].refuse("must list at least one container");
  if (inits.size() + mains.size() > max_containers) {
    spec["containers"].refuse(cat("a pod may have at most ", max_containers, " containers"));
  }
  for (const auto& item : inits) found.containers.push_back(read_container(item, container_role::init, source));
  for (const auto& item : mains) found.containers.push_back(read_container(item, container_role::main, source));
  std::set<std::string_view> names;
  for (const auto& each : found.containers) {
    if (!names.insert(each.name).second)
      throw validation_error(cat(each.where, ".name: ", quote(each.name), " is used twice"));
  }

  found.restart = read_restart_policy(spec["restartPolicy"]).value_or(restart_policy::always);
  if (spec["os"]["name"].text("linux") != "linux") spec["os"]["name"].refuse("the execute machines run linux");
  found.overrides_hostname = !spec["hostnameOverride"].text().empty();
  found.hostname = read_name(spec[found.overrides_hostname ? "hostnameOverride" : "hostname"], found.id.name);
  if (!spec["subdomain"].text().empty()) found.subdomain = read_name(spec["subdomain"]);
  found.host_aliases = read_host_aliases(spec["hostAliases"]);
  found.host_network = spec["hostNetwork"].flag();
  found.notices = settings_not_kept(spec);
  found.grace_period = static_cast<int>(spec["terminationGracePeriodSeconds"].number(30));
  found.deadline = static_cast<int>(spec["activeDeadlineSeconds"].number(0));
  found.overhead = read_resources(spec["overhead"]);
  found.requests = read_resources(spec["resources"]["requests"]);
  found.limits = read_resources(spec["resources"]["limits"]);
  if (!spec["resourceClaims"].items().empty())
    spec["resourceClaims"].refuse("no device can be claimed here; ask for a GPU under resources.limits");
  return found;
}

}  // namespace interlink::k8s
