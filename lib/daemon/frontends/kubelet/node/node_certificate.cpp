#include "daemon/frontends/kubelet/node/node_certificate.hpp"

#include "common/io/files.hpp"
#include "common/util/log.hpp"
#include "common/util/metrics.hpp"
#include "daemon/frontends/kubelet/node/issued_certificate.hpp"
#include "daemon/k8s_client/signing_requests.hpp"
#include "daemon/tls/connection.hpp"

namespace interlink::kubelet {
namespace {

constexpr duration node_certificate_period = 60s;
constexpr duration node_certificate_retry = 5s;
/// So that a cluster which denies each request is not flooded with them.
constexpr duration pause_after_a_denial = 5min;
constexpr metrics::family certificate_expiry_metric{"interlink_node_certificate_expiry_seconds",
                                                    "When the node's client certificate ends; 0 without one."};

result<> check_node_certificate(const tls::identity& own, const std::string& node) {
  const auto facts = tls::describe(own.certificate);
  if (!facts) return fail("it is no certificate");
  if (facts->owner != k8s_client::subject_of_node(node)) return fail(cat("it is for ", quote(facts->owner.name)));
  if (facts->end <= wall_now()) return fail("it expired at " + format_time(facts->end));
  return tls::context::for_client(own, "", false).transform([](const tls::context& /*usable*/) {});
}

}  // namespace

bool uses_node_certificate(const config::settings& config, const k8s_client::access& account) {
  return config.kubernetes->node_certificate.value_or(account.renewed_account.has_value());
}

std::string node_certificate_path(const config::settings& config) {
  return config.data_directory + "/node-certificate.json";
}

result<tls::identity> load_node_certificate(const config::settings& config) {
  const auto path = node_certificate_path(config);
  if (!io::exists(path)) return fail("the node has no client certificate yet", fault::not_found);
  auto own = load_issued_certificate(path);
  const auto fit =
      own.and_then([&](const tls::identity& each) { return check_node_certificate(each, config.node.name); });
  if (!fit) return fail(cat("cannot use ", path, ": ", fit.error().message));
  return own;
}

timestamp node_certificate_renewal_time(std::string_view certificate) {
  const auto facts = tls::describe(certificate);
  if (!facts) return 0;
  const auto thousandths = static_cast<timestamp>(700 + (stable_hash(certificate) % 201));
  return facts->begin + ((facts->end - facts->begin) / 1000 * thousandths);
}

node_certificate::node_certificate(const config::settings& config, k8s_client::endpoint& account)
    : config_(&config),
      node_(config.node.name),
      path_(node_certificate_path(config)),
      server_(k8s_client::open_endpoint_as(account, [this] { return present_identity(); })),
      account_api_(account, 1),
      node_api_(*server_, 1) {}

void node_certificate::start(std::function<task<>()> await_lease) {
  await_lease_ = std::move(await_lease);
  const auto saved = load_node_certificate(*config_);
  if (!saved && saved.error().kind != fault::not_found) log::warning(saved.error().message);
  install(saved.value_or(tls::identity{}));
  tasks_.supervise("renewing the node's certificate", [this] { return run(); });
}

result<tls::identity> node_certificate::present_identity() const {
  if (has_valid_certificate()) return own_;
  if (request_name_.empty()) return fail("the node has no valid client certificate", fault::unavailable);
  return fail("the node's client certificate awaits: kubectl certificate approve " + request_name_, fault::unavailable);
}

void node_certificate::install(tls::identity own) {
  expires_ = tls::describe(own.certificate).value_or(tls::certificate_facts{}).end;
  own_ = std::move(own);
  metrics::gauge(certificate_expiry_metric) = expires_ / one_second;
}

/// This is also how the daemon learns that the cluster no longer trusts the certificate.
task<result<>> node_certificate::announce() {
  json::object changes;
  auto& annotations = changes["metadata"].emplace_object()["annotations"].emplace_object();
  annotations[certificate_expiry_annotation] = format_time(expires_);
  const auto patched = co_await node_api_.patch("/api/v1/nodes/" + node_, changes);
  co_return patched.transform([](const json::value& /*node*/) {});
}

task<result<>> node_certificate::replace(bool is_renewal) {
  auto* const api = is_renewal ? &node_api_ : &account_api_;
  const auto pending = co_await k8s_client::request_certificate(api, node_);
  if (!pending) co_return std::unexpected(pending.error());
  const io::on_exit leave([this] { request_name_.clear(); });
  auto deadline = instant::max();
  if (is_renewal) {
    log::info("the node's client certificate is being renewed by the request ", pending->name);
    deadline = steady_now() + duration(expires_ - wall_now());
  } else {
    request_name_ = pending->name;
    log::warning("the node's client certificate awaits: kubectl certificate approve ", pending->name);
  }

  const auto issued = co_await k8s_client::await_certificate(api, *pending, deadline);
  auto outcome = issued.and_then([this](const tls::identity& own) { return check_node_certificate(own, node_); });
  const bool is_unanswered = !issued && issued.error().kind != fault::forbidden;
  if (!outcome) co_return fail(outcome.error().message, is_unanswered ? fault::unavailable : fault::rejected);
  install(*issued);
  log::info("the node has a client certificate until ", format_time(expires_));
  co_await io::offload([&] { outcome = save_issued_certificate(path_, *issued); });
  if (!outcome) log::warning("the next start will need a new client certificate: ", outcome.error().message);
  co_return result<>();
}

task<> node_certificate::run() {
  for (std::string last_error;;) {
    co_await await_lease_();
    result<> outcome;
    if (has_valid_certificate()) outcome = co_await announce();
    const bool is_distrusted = !outcome && outcome.error().kind == fault::forbidden && server_->is_failing();
    const bool is_renewal = has_valid_certificate() && !is_distrusted;
    if (!is_renewal || wall_now() >= node_certificate_renewal_time(own_.certificate)) {
      outcome = co_await replace(is_renewal);
      if (outcome) outcome = co_await announce();
    }

    const auto error_message = outcome ? "" : outcome.error().message;
    if (!outcome && error_message != last_error) log::warning("Kubernetes.NodeCertificate: ", error_message);
    last_error = error_message;
    duration pause = node_certificate_period;
    if (!outcome && outcome.error().kind == fault::unavailable) pause = node_certificate_retry;
    if (!outcome && outcome.error().kind == fault::rejected) pause = pause_after_a_denial;
    // A renewal is not to be missed, however short the certificate's life.
    const duration until_renewal(node_certificate_renewal_time(own_.certificate) - wall_now());
    if (outcome) pause = std::clamp<duration>(until_renewal, 1s, pause);
    co_await io::sleep_for(pause);
  }
}

}  // namespace interlink::kubelet
