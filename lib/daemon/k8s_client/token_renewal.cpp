#include "daemon/k8s_client/token_renewal.hpp"

#include "common/io/files.hpp"
#include "common/util/log.hpp"

namespace interlink::k8s_client {
namespace {

/// How long the daemon can be stopped. A cluster may grant less.
constexpr std::chrono::seconds account_token_life = 30 * 24h;
constexpr duration max_token_renewal_period = 24h;
constexpr duration token_renewal_retry = 60s;

}  // namespace

task<result<account_token>> request_account_token(client* api, account_name account) {
  const json::object request{{"spec", json::object{{"expirationSeconds", account_token_life.count()}}}};
  const auto path = path_of(account.namespace_name, "serviceaccounts", account.name) + "/token";
  const auto response = co_await api->create(path, request);
  co_return response.and_then([](const json::value& document) {
    return try_parse([&] {
      const field top(document, "");
      const std::chrono::seconds life(top["spec"]["expirationSeconds"].number(3600, 1));
      return account_token{top["status"]["token"].required_text(), life};
    });
  });
}

task<result<duration>> renew_kubeconfig(client* api, std::string path) {
  result<access> present;
  co_await io::offload_reading([&] { present = read_access(path); });
  if (!present) co_return std::unexpected(present.error());
  // An administrator has put another kubeconfig in its place.
  if (!present->renewed_account) co_return max_token_renewal_period;

  const auto account = *present->renewed_account;
  const auto fresh = co_await request_account_token(api, account);
  if (!fresh) co_return std::unexpected(fresh.error());
  present->token = fresh->token;
  result<> written;
  co_await io::offload([&] { written = io::replace_file(path, renewing_kubeconfig(*present, account)); });
  co_return written.transform([&] { return std::min(fresh->life / 2, max_token_renewal_period); });
}

task<> renew_kubeconfig_periodically(endpoint* server, std::string path) {
  client api(*server, 1);
  for (std::string last_error;;) {
    const auto next = co_await renew_kubeconfig(&api, path);
    const auto error_message = next ? "" : next.error().message;
    if (!next && error_message != last_error) {
      const bool is_refused = next.error().kind == fault::forbidden;
      log::warning("cannot renew the token in ", path, ": ", error_message,
                   is_refused ? "; run interlink-htcondor join again" : "");
    }
    last_error = error_message;
    co_await io::sleep_for(next.value_or(token_renewal_retry));
  }
}

}  // namespace interlink::k8s_client
