#include "daemon/frontends/kubelet/server/certificates.hpp"

#include "common/util/log.hpp"
#include "daemon/frontends/kubelet/node/issued_certificate.hpp"
#include "daemon/k8s_client/signing_requests.hpp"

namespace interlink::kubelet {

certificates::certificates(const config::settings& config, k8s_client::endpoint& server, http::server& listener,
                           std::string address)
    : settings_(*config.kubernetes),
      data_directory_(config.data_directory),
      node_(config.node.name),
      address_(std::move(address)),
      server_(&server),
      api_(server, 1),
      listener_(&listener) {}

result<> certificates::read_files(tls::identity& own, std::string& authorities) const {
  const std::array files{std::tuple("CertFile", &settings_.certificate_file, &own.certificate),
                         std::tuple("KeyFile", &settings_.key_file, &own.key),
                         std::tuple("ClientCAFile", &settings_.client_ca_file, &authorities)};
  for (const auto& [key, path, content] : files) {
    if (path->empty()) continue;
    auto text = io::read_file(*path);
    if (!text) return fail(cat("Kubernetes.", key, ": ", text.error().message));
    *content = std::move(*text);
  }
  return {};
}

result<> certificates::install(tls::identity own, std::string authorities) {
  if (own == own_ && authorities == authorities_) return {};
  const auto settings = tls::context::for_server(own, authorities);
  if (!settings) return fail("Kubernetes: the kubelet's port: " + settings.error().message);
  listener_->secure_with(*settings);
  own_ = std::move(own);
  authorities_ = std::move(authorities);
  return {};
}

result<> certificates::start() {
  auto own = tls::make_self_signed(address_);
  if (!own) return std::unexpected(own.error());
  if (settings_.requests_certificate) {
    const auto saved = load_issued_certificate(issued_path());
    is_issued_ = saved && tls::renewal_time(saved->certificate, address_) != 0;
    if (is_issued_) own = saved;
  }
  std::string authorities;
  auto used = read_files(*own, authorities).and_then([&] { return install(*own, authorities); });
  if (!used) return used;
  tasks_.supervise("reading the kubelet's certificates", [this] { return reload_periodically(); });
  if (settings_.requests_certificate)
    tasks_.supervise("requesting the kubelet's certificate", [this] { return renew_periodically(); });
  return {};
}

task<result<std::string>> certificates::fetch_client_authorities() {
  const auto map =
      co_await api_.get(k8s_client::path_of("kube-system", "configmaps", "extension-apiserver-authentication"));
  if (!map && map.error().kind != fault::not_found) co_return std::unexpected(map.error());
  const auto content = map.value_or(json::value());
  // Most clusters have one authority for servers and clients.
  co_return try_parse(
      [&] { return field(content, "")["data"]["client-ca-file"].text(server_->present_access().authorities); });
}

task<> certificates::reload_periodically() {
  for (std::string last_error;;) {
    result<std::string> authorities = authorities_;
    if (settings_.client_ca_file.empty()) authorities = co_await fetch_client_authorities();
    auto own = own_;
    auto outcome = authorities.transform([](const std::string& /*text*/) {});
    auto trusted = authorities.value_or(authorities_);
    result<> read;
    co_await io::offload_reading([&] { read = read_files(own, trusted); });
    if (settings_.key_file.empty()) own = own_;
    if (read) read = install(std::move(own), std::move(trusted));
    if (!read) outcome = read;

    const auto error_message = outcome ? "" : outcome.error().message;
    if (!outcome && error_message != last_error)
      log::warning("the kubelet's port keeps its certificates: ", error_message);
    last_error = error_message;
    co_await io::sleep_for(outcome ? 60s : 3s);
  }
}

task<result<tls::identity>> certificates::request_certificate() {
  const auto pending = co_await k8s_client::request_certificate(&api_, node_, address_);
  if (!pending) co_return std::unexpected(pending.error());
  log::info("the kubelet's certificate awaits: kubectl certificate approve ", pending->name);
  // The cluster clears away a request that nobody answers.
  co_return co_await k8s_client::await_certificate(&api_, *pending);
}

task<> certificates::renew_periodically() {
  for (;;) {
    while (is_issued_ && wall_now() < tls::renewal_time(own_.certificate, address_)) co_await io::sleep_for(60s);
    const auto issued = co_await request_certificate();
    auto outcome = issued.and_then([this](const tls::identity& own) { return install(own, authorities_); });
    if (outcome) {
      is_issued_ = true;
      log::info("the kubelet's port has its certificate from the cluster");
      co_await io::offload([&] { outcome = save_issued_certificate(issued_path(), *issued); });
    }
    if (!outcome) log::warning("Kubernetes.RequestCertificate: ", outcome.error().message);
    const bool is_outage = !outcome && outcome.error().kind == fault::unavailable;
    co_await io::sleep_for(is_outage ? 10s : 300s);
  }
}

}  // namespace interlink::kubelet
