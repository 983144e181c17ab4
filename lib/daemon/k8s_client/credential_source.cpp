#include "daemon/k8s_client/credential_source.hpp"

#include "common/util/log.hpp"

namespace interlink::k8s_client {
namespace {

constexpr duration kubeconfig_max_age = 60s;

}  // namespace

task<> kubeconfig_source::read_again() {
  read_at_ = steady_now();
  result<access> found;
  co_await io::offload_reading([&] { found = read_access(path_); });
  if (!found) co_return log::warning(found.error().message, "; the last credentials stay in use");
  if (found->plugin != read_.plugin) printed_.reset();
  read_ = std::move(*found);
}

bool kubeconfig_source::is_run_due(bool was_refused) const {
  if (!printed_) return true;
  const bool is_usable = printed_->has_value() && wall_now() < printed_->value().expires && !was_refused;
  return !is_usable && steady_now() >= ran_at_ + min_pause_;
}

task<result<access>> kubeconfig_source::get(bool was_refused) {
  if (steady_now() >= read_at_ + (was_refused ? min_pause_ : kubeconfig_max_age)) co_await read_again();
  if (!read_.plugin) co_return read_;

  const auto permit = co_await turn_.acquire();
  auto found = read_;
  if (!found.plugin) co_return found;
  if (is_run_due(was_refused)) {
    auto outcome = co_await run_exec_plugin(*found.plugin);
    printed_ = std::move(outcome);
    ran_at_ = steady_now();
  }
  co_return printed_->transform([&found](const exec_credential& printed) {
    found.token = printed.token;
    found.own = printed.own;
    return found;
  });
}

}  // namespace interlink::k8s_client
