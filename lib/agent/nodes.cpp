#include "agent/nodes.hpp"

namespace interlink::agent {
namespace {

constexpr std::int64_t annotation_version = 1;
/// No private range is wider.
constexpr std::uint8_t min_prefix = 8;

net::ipv4_range read_range(const field& text) {
  const auto range = net::ipv4_range::parse(text.required_text());
  if (!range) text.refuse("is no IPv4 range");
  if (range->prefix < min_prefix) text.refuse("is wider than a /8");
  if (!net::is_routable_unicast(net::address_from_number(range->first))) text.refuse("is not for hosts");
  return *range;
}

link_target read_target(const field& annotation) {
  const auto url = http_client::parse_url(annotation["url"].required_text());
  if (!url || !url->secure) annotation["url"].refuse("must be an https:// URL");
  return {*url, annotation["certificate"].text(), annotation["authorities"].text()};
}

}  // namespace

result<pool> read_pool(const field& node) {
  return try_parse([&] {
    const auto metadata = node["metadata"];
    const auto text = metadata["annotations"][packet_link::pool_annotation];
    const auto document = parse_json(text.required_text());
    if (!document) text.refuse("is not JSON");
    const field annotation(*document, text.path());
    const auto version = annotation["version"].number(0);
    if (version > annotation_version)
      annotation["version"].refuse("is of a later release; upgrade the agent", fault::newer_format);
    if (version != annotation_version) annotation["version"].refuse("must be 1");
    return pool{.name = metadata["name"].required_text(),
                .created = metadata["creationTimestamp"].text(),
                .range = read_range(annotation["range"]),
                .target = read_target(annotation)};
  });
}

result<own_node> read_own_node(const field& node) {
  return try_parse([&] {
    own_node found;
    for (const auto& entry : node["status"]["addresses"].items()) {
      const auto host = net::parse_address(entry["address"].text());
      if (!host || !host->is_v4()) continue;
      found.ranges.push_back({.first = net::number_of(*host)});
      if (entry["type"].text() == "InternalIP" && found.internal_ip.is_unspecified()) found.internal_ip = *host;
    }
    if (found.internal_ip.is_unspecified()) node["status"]["addresses"].refuse("has no InternalIP of IPv4");

    auto pod_cidrs = node["spec"]["podCIDRs"].texts();
    if (pod_cidrs.empty()) pod_cidrs.push_back(node["spec"]["podCIDR"].text());
    for (const auto& text : pod_cidrs) {
      if (const auto range = net::ipv4_range::parse(text)) found.ranges.push_back(*range);
    }
    return found;
  });
}

}  // namespace interlink::agent
