#include "base/network.hpp"
#include "config/sections.hpp"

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
  if (lowercase(read.kubeconfig) == "in-cluster") read.kubeconfig.clear();
  if (read.certificate_file.empty() != read.key_file.empty())
    source.refuse("needs both CertFile and KeyFile, or neither");
  if (read.requests_certificate && !read.key_file.empty())
    source["RequestCertificate"].refuse("cannot go with CertFile");
  return read;
}

}  // namespace

std::string read_address(const entry& source, std::string_view fallback) {
  auto address = source.line(fallback);
  if (address == "localhost") return "127.0.0.1";
  const bool is_an_address = !address.contains('/') && network::parse(address);
  if (!address.empty() && !is_an_address)
    source.refuse(cat(quote(address), " is not an IP address such as 127.0.0.1, 0.0.0.0 or ::1"));
  return address;
}

void read_cluster_sections(const entry& root, settings& site) {
  auto kubernetes = read_kubernetes(root["Kubernetes"]);
  if (root["Kubernetes"]) site.kubernetes = std::move(kubernetes);
}

}  // namespace interlink::config
