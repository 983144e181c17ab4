#pragma once

#include <netinet/tcp.h>

#include "daemon/network/packet_switch.hpp"
#include "support/property.hpp"

/// Objects as the API server sends them, and an index that is fed by hand.
namespace network_test {

using namespace interlink;

inline std::uint32_t host(const std::string& text) { return network::parse_host(text); }
inline std::string text_of(std::uint32_t address) { return net::address_from_number(address).to_string(); }

/// `members` is JSON without its outer braces, like all such pieces here.
inline json::value object_named(std::string_view key, std::string_view members, std::string_view labels = "") {
  const auto namespace_name = key.contains('/') ? take_until(key, '/') : "";
  return parse_json(cat(R"({"metadata":{"namespace":")", namespace_name, R"(","name":")", key, R"(","uid":")", key,
                        R"(","labels":{)", labels, "}}", members.empty() ? "" : ",", members, "}"))
      .value();
}

inline json::value pod(std::string_view key, std::string_view node, std::string_view address,
                       std::string_view labels = "", std::string_view ports = "") {
  return object_named(key,
                      cat(R"("spec":{"nodeName":")", node, R"(","containers":[{"ports":[)", ports,
                          R"(]}]},"status":{"phase":"Running","podIP":")", address, "\"}"),
                      labels);
}

inline json::value node(std::string_view name, std::string_view address, std::string_view pod_cidr,
                        std::string_view labels = "") {
  return object_named(name,
                      cat(R"("spec":{"podCIDR":")", pod_cidr,
                          R"("},"status":{"addresses":[{"type":"InternalIP","address":")", address, "\"}]}"),
                      labels);
}

/// On TCP port 80 and UDP port 53.
inline json::value service(std::string_view key, std::string_view address, std::string_view more = "") {
  return object_named(key, cat(R"("spec":{"clusterIP":")", address,
                               R"(","ports":[{"name":"web","port":80},{"name":"dns","port":53,"protocol":"UDP"}])",
                               more.empty() ? "" : ",", more, "}"));
}

inline std::string endpoint(std::string_view address, std::string_view conditions = "", std::string_view node = "") {
  return cat(R"({"addresses":[")", address, R"("],"conditions":{)", conditions, R"(},"nodeName":")", node, "\"}");
}

/// It leads those ports to 8080 and 5353.
inline json::value slice(std::string_view key, std::string_view service_name, const strings& endpoints) {
  return object_named(key,
                      cat(R"("addressType":"IPv4","endpoints":[)", join(endpoints, ","),
                          R"(],"ports":[{"name":"web","port":8080},{"name":"dns","port":5353,"protocol":"UDP"}])"),
                      cat(R"("kubernetes.io/service-name":")", service_name, "\""));
}

inline json::value policy(std::string_view key, std::string_view spec) {
  return object_named(key, cat(R"("spec":{)", spec, "}"));
}

/// The index of the node "pool", whose range is 10.250.0.0/16.
class fed_index {
 public:
  explicit fed_index(bool has_listed = true) {
    if (has_listed) list_nothing();
  }

  void put(std::string_view resource, const json::value& object) { of(resource).on_object(field(object, ""), false); }
  void erase(std::string_view resource, std::string_view key) {
    const auto object = object_named(key, "");
    of(resource).on_deletion(field(object, ""));
  }
  void list(std::string_view resource, const std::vector<json::value>& objects) {
    of(resource).on_list_begin();
    for (const auto& each : objects) of(resource).on_object(field(each, ""), true);
    of(resource).on_list_end(false);
  }
  /// Ends each resource's first list, with the objects that have been put.
  void list_nothing() {
    for (const auto& each : watchers_) each.on_list_end(false);
  }

  network::cluster_index index{"pool", net::ipv4_range::parse("10.250.0.0/16").value()};

 private:
  const k8s_client::watcher& of(std::string_view resource) {
    return *std::ranges::find(watchers_, resource, &k8s_client::watcher::resource);
  }

  std::vector<k8s_client::watcher> watchers_ = index.make_watchers();
};

inline net::endpoint at(const std::string& address, std::uint16_t port) {
  return {net::parse_address(address).value(), port};
}

inline std::string udp(const net::endpoint& from, const net::endpoint& to) {
  return net::make_datagram({net::protocol::udp, from, to}, "data");
}

inline std::string tcp(const net::endpoint& from, const net::endpoint& to, unsigned flags = TH_SYN) {
  constexpr std::size_t protocol_at = 9;
  constexpr std::size_t data_offset_at = 32;
  auto bytes = net::make_datagram({net::protocol::udp, from, to}, std::string(12, '\0'));
  bytes[protocol_at] = IPPROTO_TCP;
  bytes[data_offset_at] = 5 << 4;
  bytes[data_offset_at + 1] = static_cast<char>(flags);
  return bytes;
}

}  // namespace network_test
