#include "common/http_client/url.hpp"
#include "common/util/ip_range.hpp"
#include "daemon/config/sections.hpp"

namespace interlink::config {
namespace {

kubernetes_settings read_kubernetes(const entry& source) {
  kubernetes_settings read{.kubeconfig = source["Kubeconfig"].line(),
                           .listen_address = read_address(source["KubeletAddress"]),
                           .client_ca_file = source["ClientCAFile"].line(),
                           .certificate_file = source["CertFile"].line(),
                           .key_file = source["KeyFile"].line(),
                           .requests_certificate = source["RequestCertificate"].flag(false),
                           .default_taint = source["DefaultTaint"].flag(true)};
  read.outage_tolerance_seconds = source["OutageToleranceSeconds"].number(read.outage_tolerance_seconds, 0, INT32_MAX);
  if (const auto chosen = source["NodeCertificate"]) read.node_certificate = chosen.flag(false);
  if (lowercase(read.kubeconfig) == "in-cluster") read.kubeconfig.clear();
  if (read.certificate_file.empty() != read.key_file.empty())
    source.refuse("needs both CertFile and KeyFile, or neither");
  if (read.requests_certificate && !read.key_file.empty())
    source["RequestCertificate"].refuse("cannot go with CertFile");
  return read;
}

std::string read_link_url(const entry& source) {
  auto url = source.line();
  if (url.empty()) return url;
  if (!url.contains("://")) url.insert(0, "https://");
  if (lowercase(url).starts_with("wss://")) url.replace(0, 3, "https");
  const auto parsed = http_client::parse_url(url);
  if (!parsed || !parsed->secure || !http_client::user_info(url).empty())
    source.refuse("must be a URL such as wss://link.example.org or wss://192.0.2.1:8443; a link needs TLS");
  return url;
}

std::string read_link_proxy(const entry& source) {
  auto url = source.line();
  if (url.empty()) return url;
  if (!url.contains("://")) url.insert(0, "http://");
  const auto parsed = http_client::parse_url(url);
  if (!parsed || parsed->secure) source.refuse("must be a URL such as http://proxy.example.org:3128");
  return url;
}

link_settings read_link(const entry& source) {
  const link_settings defaults;
  link_settings read{.address = read_address(source["Address"], defaults.address),
                     .port = source["Port"].number(defaults.port, 1, 65535),
                     .url = read_link_url(source["URL"]),
                     .ca_file = source["CAFile"].line(),
                     .proxy = read_link_proxy(source["Proxy"])};
  if (!read.ca_file.empty() && read.url.empty()) source["CAFile"].refuse("is for the Ingress that URL names");
  return read;
}

}  // namespace

std::string read_address(const entry& source, std::string_view fallback) {
  auto address = source.line(fallback);
  if (address == "localhost") return "127.0.0.1";
  const bool is_an_address = !address.contains('/') && ip_range::parse(address);
  if (!address.empty() && !is_an_address)
    source.refuse(cat(quote(address), " is not an IP address such as 127.0.0.1, 0.0.0.0 or ::1"));
  return address;
}

void read_cluster_sections(const entry& root, settings& config) {
  auto kubernetes = read_kubernetes(root["Kubernetes"]);
  if (root["Kubernetes"]) config.kubernetes = std::move(kubernetes);
  auto link = read_link(root["Link"]);
  if (root["Link"]) config.link = std::move(link);
}

}  // namespace interlink::config
