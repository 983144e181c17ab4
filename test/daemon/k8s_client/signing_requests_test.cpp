#include "daemon/k8s_client/signing_requests.hpp"

#include "support/property.hpp"

using namespace interlink;

namespace {

bool is_approvable(std::string_view request, std::string_view user = "account",
                   std::string_view signer = k8s_client::node_client_signer) {
  const json::object spec{{"request", to_base64(request)}, {"username", user}, {"signerName", signer}};
  const json::value object = json::object{{"spec", spec}};
  return k8s_client::is_open_request_for_node(field(object, ""), "account", "pool");
}

std::string signing_request_of(const tls::subject& owner, const std::string& address = "") {
  return tls::make_signing_request(owner, address).value().request;
}

}  // namespace

TEST_CASE("only the account's request for its own node's client certificate is approved") {
  const auto own = signing_request_of(k8s_client::subject_of_node("pool"));
  const auto foreign = signing_request_of(k8s_client::subject_of_node("worker"));
  CHECK(is_approvable(own));
  CHECK_FALSE(is_approvable(own, "visitor"));
  CHECK_FALSE(is_approvable(own, "account", "kubernetes.io/kube-apiserver-client"));
  CHECK_FALSE(is_approvable(foreign));
  CHECK_FALSE(is_approvable(own + foreign));
  CHECK_FALSE(is_approvable(foreign + own));
  CHECK_FALSE(is_approvable(signing_request_of({"system:node:pool", {"system:nodes", "system:masters"}})));
  CHECK_FALSE(is_approvable(signing_request_of(k8s_client::subject_of_node("pool"), "192.0.2.1")));
  for_all([&] { RC_ASSERT(!is_approvable(own.substr(0, *rc::gen::inRange<std::size_t>(0, own.size() - 40)))); }, 30);
}
