#include "daemon/k8s_client/exec_credential.hpp"

#include "common/io/child.hpp"

namespace interlink::k8s_client {
namespace {

constexpr std::size_t max_exec_output_bytes = 256 << 10;
constexpr int cannot_start = 127;

exec_credential read_exec_status(const field& status) {
  exec_credential found{.token = status["token"].text(),
                        .own = {status["clientCertificateData"].text(), status["clientKeyData"].text()}};
  if (found.token.contains(' ') || has_control_characters(found.token)) status["token"].refuse("must be one word");
  if (found.own.certificate.empty() != found.own.key.empty())
    status.refuse("needs both clientCertificateData and clientKeyData, or neither");
  if (found.token.empty() && found.own.key.empty()) status.refuse("has neither a token nor a certificate");
  if (const auto expiry = status["expirationTimestamp"]) {
    const auto time = parse_time(expiry.text());
    if (!time) expiry.refuse("is no time");
    found.expires = *time;
  }
  return found;
}

}  // namespace

result<exec_credential> parse_exec_credential(std::string_view output, std::string_view api_version) {
  const auto document = parse_json(output);
  if (!document || !document->is_object()) return fail("it did not print a JSON object", fault::malformed);
  return try_parse([&] {
    const field top(*document, "");
    if (top["kind"].text() != "ExecCredential") top["kind"].refuse("must be ExecCredential");
    if (top["apiVersion"].text() != api_version)
      top["apiVersion"].refuse(cat("must be the kubeconfig's, ", api_version));
    return read_exec_status(top["status"]);
  });
}

task<result<exec_credential>> run_exec_plugin(exec_plugin plugin, duration limit) {
  const io::command program{.arguments = plugin.arguments, .environment = plugin.environment};
  const io::run_options bounds{.limit = limit, .output_limit = max_exec_output_bytes};
  auto outcome = co_await io::run_command(program, bounds);
  const auto subject = cat("the kubeconfig's exec plugin ", quote(plugin.arguments.front()), ": ");
  if (!outcome.succeeded()) {
    // It may be a credential, and must not stand in for an error message.
    outcome.output.clear();
    const bool has_hint = outcome.code == cannot_start && !plugin.install_hint.empty();
    const auto hint = has_hint ? "; " + one_line(plugin.install_hint) : "";
    co_return fail(cat(subject, outcome.error_message(), hint), fault::unavailable);
  }
  auto found = parse_exec_credential(outcome.output, plugin.api_version);
  if (!found) co_return fail(subject + found.error().message, fault::unavailable);
  co_return found;
}

}  // namespace interlink::k8s_client
