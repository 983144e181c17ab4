#include "daemon/frontends/kubelet/node/node_certificate.hpp"

#include "daemon/frontends/kubelet/node/pod_endpoint.hpp"
#include "support/fake_api_server.hpp"
#include "support/property.hpp"

using namespace interlink;

TEST_CASE("a node's certificate is renewed between 70% and 90% of its life") {
  for (int each = 0; each < 20; ++each) {
    const auto certificate = tls::make_self_signed("node").value().certificate;
    const auto facts = tls::describe(certificate).value();
    const auto percent =
        (kubelet::node_certificate_renewal_time(certificate) - facts.begin) / ((facts.end - facts.begin) / 100);
    CHECK((percent >= 70 && percent <= 90));
  }
  CHECK(kubelet::node_certificate_renewal_time("damaged") == 0);
}

TEST_CASE("Secrets, ConfigMaps and tokens are asked for as the node, and a first refusal does not count") {
  fake_api_server account;
  fake_api_server node;
  kubelet::pod_endpoint server(account, node);
  k8s_client::client api(server, 1);
  const auto secret = k8s_client::path_of("pods", "secrets", "s");
  const auto token = k8s_client::path_of("pods", "serviceaccounts", "a") + "/token";
  for (const auto& [method, path, code] : {std::tuple("GET", secret, 403U), std::tuple("POST", token, 404U)}) {
    node.on(method, path, [&node, code](const fake_api_server::request& sent) {
      const bool is_first = node.count(sent.method, sent.path) == 1;
      return is_first ? fake_api_server::status(code) : fake_api_server::ok(json::object());
    });
  }
  CHECK(io::run(api.get(secret)));
  CHECK(io::run(api.create(token, {})));

  const auto missing = k8s_client::path_of("pods", "configmaps", "missing");
  CHECK(io::run(api.get(missing)).error().kind == fault::not_found);
  CHECK(node.count("GET", missing) == 1);
  node.always("GET", secret, fake_api_server::status(403));
  CHECK(io::run(api.get(secret)).error().kind == fault::forbidden);
  CHECK(account.requests.empty());

  const auto pod = k8s_client::path_of("secrets", "pods", "secrets");
  account.put(pod, json::object());
  CHECK(io::run(api.get(pod)));
}
