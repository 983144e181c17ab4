#include "cli/join_objects.hpp"

#include "daemon/config/yaml.hpp"
#include "daemon/k8s_client/signing_requests.hpp"

namespace interlink::cli {
namespace {

/// A pod's token is renewed by its kubelet, so the chart has no need of this.
constexpr std::string_view token_renewal_template = R"(---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "{{ $name }}:token", namespace: "{{ $namespace }}"}
rules:
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: ["{{ $account }}"], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "{{ $name }}:token", namespace: "{{ $namespace }}"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "{{ $name }}:token"}
subjects:
  - {kind: ServiceAccount, name: "{{ $account }}", namespace: "{{ $namespace }}"}
)";

const std::string& template_variable(const string_map& variables, std::string_view name) {
  const auto found = variables.find(name);
  if (found == variables.end()) throw validation_error(cat("the template has an unknown variable: ", quote(name)));
  return found->second;
}

std::string with_template_variables(std::string_view line, const string_map& variables) {
  std::string filled;
  for (auto begin = line.find("{{"); begin != std::string_view::npos; begin = line.find("{{")) {
    const auto end = line.find("}}", begin);
    if (end == std::string_view::npos) throw validation_error("the template has an open action: " + quote(line));
    filled += line.substr(0, begin);
    filled += template_variable(variables, trim(line.substr(begin + 2, end - begin - 2)));
    line.remove_prefix(end + 2);
  }
  return cat(filled, line);
}

string_map template_variables_for(const config::settings& config, const k8s_client::account_name& account,
                                  const strings& former_nodes) {
  json::array nodes(former_nodes.begin(), former_nodes.end());
  nodes.emplace(nodes.begin(), config.node.name);
  json::array labels;
  for (const auto& [key, value] : config.node.labels) labels.emplace_back(key);
  const bool has_certificate = config.kubernetes->node_certificate.value_or(true);
  const bool requests_certificates = has_certificate || config.kubernetes->requests_certificate;
  return {{"$account", account.name},
          {"$namespace", account.namespace_name},
          {"$name", "interlink-htcondor-node-" + config.node.name},
          {"$node", config.node.name},
          {"$nodesOfPods", to_text(nodes)},
          {"$nodeLabels", to_text(labels)},
          {"$hasPodNetwork", config.network.pod_cidr},
          {"$hasNodeCertificate", has_certificate ? "true" : ""},
          {"$requestsCertificates", requests_certificates ? "true" : ""}};
}

}  // namespace

result<std::string> render_access_template(std::string_view text, const string_map& variables) {
  // What stands before the first document only sets the variables.
  text.remove_prefix(std::min(text.find("---\n"), text.size()));
  return try_parse([&] {
    std::string rendered;
    std::vector<bool> conditions;
    while (!text.empty()) {
      const auto line = take_until(text, '\n');
      const auto words = split(line, " ");
      const bool is_an_if = words.size() >= 4 && words[0] == "{{-" && words[1] == "if" && words.back() == "}}";
      if (is_an_if && words.size() == 4) {
        conditions.push_back(!template_variable(variables, words[2]).empty());
      } else if (is_an_if && words.size() == 5 && words[2] == "not") {
        conditions.push_back(template_variable(variables, words[3]).empty());
      } else if (trim(line) == "{{- end }}" && !conditions.empty()) {
        conditions.pop_back();
      } else if (const auto filled = with_template_variables(line, variables);
                 !std::ranges::contains(conditions, false)) {
        rendered += filled + "\n";
      }
    }
    if (!conditions.empty()) throw validation_error("the template has an `if` without an `end`");
    return rendered;
  });
}

json::object labelled_for_node(json::object object, std::string_view node) {
  auto& labels = object.at("metadata").as_object()["labels"].emplace_object();
  labels["app.kubernetes.io/managed-by"] = "interlink-htcondor";
  labels[k8s_client::owning_node_label] = node;
  return object;
}

result<std::vector<json::object>> objects_to_join(const config::settings& config,
                                                  const k8s_client::account_name& account,
                                                  const strings& former_nodes) {
  const auto variables = template_variables_for(config, account, former_nodes);
  const auto text = render_access_template(cat(access_template(), token_renewal_template), variables);
  const auto documents = text.and_then([](const std::string& yaml) { return config::parse_yaml(yaml, "access.yaml"); });
  if (!documents) return std::unexpected(documents.error());
  std::vector<json::object> objects;
  for (const auto& each : *documents)
    objects.push_back(labelled_for_node(config::to_json(each).as_object(), config.node.name));
  return objects;
}

std::string collection_path_of(const field& object) {
  const auto version = object["apiVersion"].required_text();
  auto path = cat(version.contains('/') ? "/apis/" : "/api/", version);
  if (const auto place = object["metadata"]["namespace"]) path += "/namespaces/" + place.text();
  const auto kind = lowercase(object["kind"].required_text());
  if (kind.ends_with('y')) return cat(path, "/", kind.substr(0, kind.size() - 1), "ies");
  return cat(path, "/", kind, "s");
}

}  // namespace interlink::cli
