#include "daemon/frontends/kubelet/pods/services.hpp"

#include <algorithm>

namespace interlink::kubelet {
namespace {

std::string variable_name(std::string_view name) {
  auto upper = replace_all(name, "-", "_");
  std::ranges::transform(upper, upper.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return upper;
}

std::pair<std::string, std::string> service_key(const field& service) {
  return {service["metadata"]["namespace"].text(), service["metadata"]["name"].text()};
}

std::string trimmed_service(const field& service) {
  // What cannot be read is to show now, and not at the start of some pod.
  (void)variables_of_service(service);
  json::object spec{{"clusterIP", service["spec"]["clusterIP"].text()}};
  if (const auto ports = service["spec"]["ports"]) spec["ports"] = ports.value();
  return to_text(
      json::object{{"metadata", json::object{{"name", service_key(service).second}}}, {"spec", std::move(spec)}});
}

}  // namespace

string_map variables_of_service(const field& service) {
  const auto address = service["spec"]["clusterIP"].text();
  if (address.empty() || address == "None") return {};
  const auto prefix = variable_name(service["metadata"]["name"].text());
  const auto host = address.contains(':') ? cat("[", address, "]") : address;
  string_map variables{{prefix + "_SERVICE_HOST", address}};
  for (const auto& port : service["spec"]["ports"].items()) {
    const auto number = cat(port["port"].number(0));
    const auto protocol = port["protocol"].text("TCP");
    const auto url = cat(lowercase(protocol), "://", host, ":", number);
    // These two name the first port.
    variables.emplace(prefix + "_SERVICE_PORT", number);
    variables.emplace(prefix + "_PORT", url);
    if (const auto name = port["name"].text(); !name.empty())
      variables[cat(prefix, "_SERVICE_PORT_", variable_name(name))] = number;
    const auto link = cat(prefix, "_PORT_", number, "_", protocol);
    variables[link] = url;
    variables[link + "_PROTO"] = lowercase(protocol);
    variables[link + "_PORT"] = number;
    variables[link + "_ADDR"] = address;
  }
  return variables;
}

void services::start(k8s_client::endpoint& server) {
  k8s_client::watcher listener{.resource = "services"};
  listener.on_list_begin = [this] { listed_.clear(); };
  listener.on_list_end = [this](bool /*has_skipped*/) {
    known_ = std::exchange(listed_, {});
    has_listed_ = true;
  };
  listener.on_object = [this](const field& service, bool is_listed) {
    const auto key = service_key(service);
    // One that cannot be read stays as it was last known.
    if (is_listed && known_.contains(key)) listed_[key] = known_.at(key);
    auto trimmed = trimmed_service(service);
    (is_listed ? listed_ : known_)[key] = std::move(trimmed);
  };
  listener.on_deletion = [this](const field& service) { known_.erase(service_key(service)); };
  k8s_client::list_and_watch(tasks_, server, "", std::move(listener));
}

string_map services::variables_for(const std::string& namespace_name, bool links) const {
  string_map variables;
  const auto add = [&variables](const std::string& text) {
    const auto service = parse_json(text).value_or(json::value());
    variables.merge(variables_of_service(field(service, "")));
  };
  for (auto each = known_.lower_bound({namespace_name, ""});
       links && each != known_.end() && each->first.first == namespace_name; ++each)
    add(each->second);
  if (const auto server = known_.find({"default", "kubernetes"}); server != known_.end()) add(server->second);
  return variables;
}

}  // namespace interlink::kubelet
