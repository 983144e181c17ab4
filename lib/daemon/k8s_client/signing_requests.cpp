#include "daemon/k8s_client/signing_requests.hpp"

#include "common/io/retry.hpp"

namespace interlink::k8s_client {
namespace {

constexpr duration max_signing_poll_period = 15s;

std::string path_of_signing_request(std::string_view name) {
  return cat(signing_requests_path, "/", http_client::escape(name));
}

/// Empty while the request is pending. Throws `validation_error`.
std::string certificate_in(const field& request) {
  for (const auto& each : request["status"]["conditions"].items()) {
    const auto type = each["type"].text();
    if (type == "Denied" || type == "Failed")
      throw validation_error(cat(type, ": ", each["message"].text()), fault::forbidden);
  }
  return from_base64(request["status"]["certificate"].text()).value_or("");
}

}  // namespace

tls::subject subject_of_node(std::string_view node) { return {cat("system:node:", node), {"system:nodes"}}; }

task<result<pending_certificate>> request_certificate(client* api, std::string node, std::string address) {
  const auto made = tls::make_signing_request(subject_of_node(node), address);
  if (!made) co_return std::unexpected(made.error());
  const bool is_for_a_client = address.empty();
  json::object request;
  auto& metadata = request["metadata"].emplace_object();
  metadata["generateName"] = "interlink-htcondor-";
  constexpr std::size_t max_label_value = 63;
  if (node.size() <= max_label_value) metadata["labels"].emplace_object()[owning_node_label] = node;
  auto& spec = request["spec"].emplace_object();
  spec["request"] = to_base64(made->request);
  spec["signerName"] = is_for_a_client ? node_client_signer : "kubernetes.io/kubelet-serving";
  spec["usages"] = json::array{"digital signature", is_for_a_client ? "client auth" : "server auth"};

  const auto created = co_await api->create(std::string(signing_requests_path), request);
  co_return created.and_then([&made](const json::value& object) {
    return try_parse(
        [&] { return pending_certificate{object, field(object, "")["metadata"]["name"].required_text(), made->key}; });
  });
}

task<result<tls::identity>> await_certificate(client* api, pending_certificate pending, instant deadline) {
  for (io::backoff waits(max_signing_poll_period); steady_now() < deadline; co_await io::sleep_for(waits.next())) {
    const auto current = co_await api->get(path_of_signing_request(pending.name));
    const auto certificate = current.and_then(
        [](const json::value& object) { return try_parse([&] { return certificate_in(field(object, "")); }); });
    if (!certificate && certificate.error().kind != fault::unavailable) co_return std::unexpected(certificate.error());
    if (certificate && !certificate->empty()) co_return tls::identity{*certificate, pending.key};
  }
  co_return fail(cat("the cluster has not signed the request ", pending.name), fault::timed_out);
}

bool is_open_request_for_node(const field& request, std::string_view user, std::string_view node) {
  const auto spec = request["spec"];
  if (!request["status"]["conditions"].items().empty()) return false;
  if (spec["username"].text() != user || spec["signerName"].text() != node_client_signer) return false;
  return tls::requests_only(from_base64(spec["request"].text()).value_or(""), subject_of_node(node));
}

task<result<>> approve_request(client* api, json::value request) {
  const auto name = try_parse([&] { return field(request, "")["metadata"]["name"].required_text(); });
  if (!name) co_return std::unexpected(name.error());
  json::object approval;
  approval["type"] = "Approved";
  approval["status"] = "True";
  approval["reason"] = "InterlinkHTCondorApprove";
  auto& approved = request.as_object();
  approved["status"].emplace_object()["conditions"].emplace_array().emplace_back(std::move(approval));
  const auto written = co_await api->replace(path_of_signing_request(*name) + "/approval", approved);
  co_return written.transform([](const json::value& /*object*/) {});
}

}  // namespace interlink::k8s_client
