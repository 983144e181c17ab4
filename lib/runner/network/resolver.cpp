#include "runner/network/resolver.hpp"

#include <algorithm>

#include "runner/gateway/addresses.hpp"

namespace interlink::runner {
namespace {

// A kubelet's limits.
constexpr std::size_t max_nameservers = 3;
constexpr std::size_t max_searches = 32;
constexpr std::size_t max_search_line = 2048;

bool is_local(const std::string& nameserver) {
  const auto host = net::parse_address(nameserver);
  return host && !net::is_routable_unicast(*host);
}

void append_new(strings& list, const strings& more) {
  for (const auto& each : more) {
    if (!std::ranges::contains(list, each)) list.push_back(each);
  }
}

/// A later option replaces an earlier one of its name.
void merge_options(strings& options, const strings& later) {
  const auto name_of = [](std::string_view option) { return option.substr(0, option.find(':')); };
  for (const auto& added : later) {
    std::erase_if(options, [&](const std::string& each) { return name_of(each) == name_of(added); });
    options.push_back(added);
  }
}

}  // namespace

k8s::dns_config parse_resolv_conf(std::string_view text) {
  k8s::dns_config config;
  while (!text.empty()) {
    const auto line = take_until(text, '\n');
    const auto words = split(line.substr(0, line.find_first_of("#;")), " \t\r");
    if (words.size() < 2) continue;
    const strings values(words.begin() + 1, words.end());
    if (words[0] == "nameserver" && net::parse_address(values[0])) append_new(config.nameservers, {values[0]});
    if (words[0] == "search" || words[0] == "domain") config.searches = values;
    if (words[0] == "options") merge_options(config.options, values);
  }
  // systemd writes "search ." for none.
  std::erase(config.searches, ".");
  if (config.nameservers.empty()) config.nameservers = {"127.0.0.1"};
  return config;
}

std::string write_resolv_conf(const k8s::dns_config& config) {
  std::string text;
  if (!config.searches.empty()) text += cat("search ", join(config.searches, " "), "\n");
  for (const auto& each : config.nameservers) text += cat("nameserver ", each, "\n");
  if (!config.options.empty()) text += cat("options ", join(config.options, " "), "\n");
  return text;
}

std::optional<net::address> local_nameserver(const k8s::dns_config& machines) {
  const auto found = std::ranges::find_if(machines.nameservers, is_local);
  if (found == machines.nameservers.end()) return std::nullopt;
  return net::parse_address(*found);
}

k8s::dns_config seen_through_gateway(k8s::dns_config machines) {
  auto listed = std::exchange(machines.nameservers, {});
  std::ranges::replace_if(listed, is_local, gateway::ipv4_gateway);
  append_new(machines.nameservers, listed);
  return machines;
}

k8s::dns_config cluster_first(const k8s::dns_config& machines, const plan::cluster_network& place,
                              const std::string& cluster_dns) {
  k8s::dns_config config{
      .nameservers = {cluster_dns},
      .searches = {cat(place.namespace_name, ".svc.", place.domain), "svc." + place.domain, place.domain},
      .options = {"ndots:5"}};
  append_new(config.searches, machines.searches);
  return config;
}

k8s::dns_config with_pods_settings(k8s::dns_config base, const std::optional<plan::dns_settings>& pods) {
  if (pods && pods->replaces_machines) base = {};
  if (pods) {
    append_new(base.nameservers, pods->added.nameservers);
    append_new(base.searches, pods->added.searches);
    merge_options(base.options, pods->added.options);
  }
  base.nameservers.resize(std::min(base.nameservers.size(), max_nameservers));
  base.searches.resize(std::min(base.searches.size(), max_searches));
  while (join(base.searches, " ").size() > max_search_line) base.searches.pop_back();
  return base;
}

}  // namespace interlink::runner
