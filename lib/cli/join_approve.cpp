#include "cli/join_approve.hpp"

#include "cli/terminal.hpp"
#include "common/io/retry.hpp"
#include "daemon/frontends/kubelet/node/node_certificate.hpp"
#include "daemon/frontends/kubelet/node/node_object.hpp"
#include "daemon/k8s_client/signing_requests.hpp"

namespace interlink::cli {
namespace {

constexpr duration max_approval_poll_period = 2s;

/// Returns how many it has approved.
task<result<int>> approve_open_requests(k8s_client::client* api, approval wanted) {
  const auto user = cat("system:serviceaccount:", wanted.account.namespace_name, ":", wanted.account.name);
  const auto selector = http_client::escape(cat("spec.signerName=", k8s_client::node_client_signer));
  const auto list = co_await api->get(cat(k8s_client::signing_requests_path, "?fieldSelector=", selector));
  const auto open = list.and_then([&](const json::value& document) {
    return try_parse([&] {
      auto items = field(document, "")["items"].items();
      std::erase_if(items,
                    [&](const field& each) { return !k8s_client::is_open_request_for_node(each, user, wanted.node); });
      return items;
    });
  });
  if (!open) co_return std::unexpected(open.error());
  for (const auto& each : *open) {
    const auto approved = co_await k8s_client::approve_request(api, each.value());
    if (!approved) co_return std::unexpected(approved.error());
    print(cat("approved ", each["metadata"]["name"].text(), "\n"));
  }
  co_return static_cast<int>(open->size());
}

timestamp announced_expiry(const json::value& node) {
  const auto text = try_parse(
      [&] { return field(node, "")["metadata"]["annotations"][kubelet::certificate_expiry_annotation].text(); });
  return parse_time(text.value_or("")).value_or(0);
}

}  // namespace

task<result<json::value>> get_virtual_node(k8s_client::client* api, std::string name) {
  auto node = co_await api->get("/api/v1/nodes/" + name);
  if (!node && node.error().kind == fault::not_found) co_return json::value();
  if (node && try_parse([&] { return kubelet::is_a_real_node(field(*node, "")); }).value_or(true))
    co_return fail(cat("the Node ", name, " is a real machine of the cluster"), fault::rejected);
  co_return node;
}

task<result<timestamp>> approve_until_certified(k8s_client::client* api, approval wanted) {
  int approved = 0;
  for (io::backoff waits(max_approval_poll_period);; co_await io::sleep_for(waits.next())) {
    const auto node = co_await get_virtual_node(api, wanted.node);
    if (!node && node.error().kind == fault::rejected) co_return std::unexpected(node.error());
    // The daemon asks only once it has its Node. Until then a real machine could take the name.
    auto more = node.transform([](const json::value& /*object*/) { return 0; });
    if (node && !node->is_null()) more = co_await approve_open_requests(api, wanted);
    approved += more.value_or(0);
    if (more && announced_expiry(*node) > wall_now()) co_return announced_expiry(*node);

    // A right that has just been granted can still be refused, so every failure is tried again.
    if (steady_now() < wanted.deadline) continue;
    if (!more) co_return std::unexpected(more.error());
    if (approved == 0) co_return fail("the daemon has not asked for a certificate; see whether it runs, and its log");
    co_return fail(
        "the request is approved, but the daemon has no certificate that works. If the cluster signs none for "
        "kubelets, or lacks the Node authorizer, set the chart's nodeCertificate to false");
  }
}

}  // namespace interlink::cli
