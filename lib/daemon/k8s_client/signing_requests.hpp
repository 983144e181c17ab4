#pragma once

#include "daemon/k8s_client/client.hpp"

/// CertificateSigningRequests for a kubelet's two certificates.
namespace interlink::k8s_client {

inline constexpr std::string_view signing_requests_path = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
inline constexpr std::string_view node_client_signer = "kubernetes.io/kube-apiserver-client-kubelet";
/// Its value is the name of the node that an object was made for.
inline constexpr std::string_view owning_node_label = "htcondor-job.vk.io/node";

/// The user and the group as which Kubernetes knows a node.
tls::subject subject_of_node(std::string_view node);

/// A request that the cluster has, and the key that only its maker has.
struct pending_certificate {
  json::value object;
  std::string name;
  std::string key;
};

/// Asks for the serving certificate of an IP address, or without one for the node's client certificate.
task<result<pending_certificate>> request_certificate(client* api, std::string node, std::string address = {});
/// `fault::forbidden` if the request is denied, `not_found` once the cluster has cleared it away, and `timed_out`
/// at the deadline.
task<result<tls::identity>> await_certificate(client* api, pending_certificate pending,
                                              instant deadline = instant::max());

/// Whether nobody has decided on the request, `user` has made it, and it asks for the client certificate of that node
/// and nothing else. Throws `validation_error`.
bool is_open_request_for_node(const field& request, std::string_view user, std::string_view node);
/// It fails with `fault::conflict` if the request is no longer as given.
task<result<>> approve_request(client* api, json::value request);

}  // namespace interlink::k8s_client
