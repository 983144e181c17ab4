#include "daemon/frontends/kubelet/node/registration.hpp"

#include "common/util/log.hpp"
#include "common/util/metrics.hpp"
#include "daemon/config/architecture.hpp"

namespace interlink::kubelet {
namespace {

constexpr duration renewal_period = 10s;
constexpr duration renewal_retry = 1s;
constexpr duration desired_node_period = 1s;
/// For what others do to the Node.
constexpr duration node_poll_period = 10s;
constexpr duration heartbeat_period = 5min;
constexpr metrics::family lease_held_metric{"interlink_node_registered", "Whether this daemon holds its node's Lease."};

/// A Node has one, so that of a mixed pool is the first that the config names.
std::string architecture_of(const config::settings& config) {
  const auto& listed = config.default_job().architectures;
  if (listed.empty()) return std::string(config::own_architecture.kubernetes_name);
  return std::string(config::find_architecture(listed.front())->kubernetes_name);
}

/// Changes when the Node should.
std::string fingerprint_of(const desired_node& desired) {
  auto node = with_our_status(with_our_settings({}, desired), desired, {}, 0);
  for (auto& each : node["status"].at("conditions").as_array()) each.as_object().erase("message");
  return cat(to_text(node), desired.described.knows_figures ? "known" : "", join(desired.retired, " "));
}

}  // namespace

registration::registration(const config::settings& config, k8s_client::endpoint& server, node_backend& backend,
                           std::string instance)
    : config_(&config),
      backend_(&backend),
      instance_(std::move(instance)),
      path_("/api/v1/nodes/" + config.node.name),
      api_(server, 1),
      lease_(server, config.node.name, holder_identity::of(instance_, config.data_directory)),
      mark_writer_(server, config.node.name, instance_, lease_.holder().name()) {}

void registration::start() {
  set_lease_holder(pods::lease_holder::unread);
  tasks_.supervise("renewing the Lease", [this] { return run_lease_renewal(); });
  tasks_.supervise("timing the Lease", [this] { return run_expiry_check(); });
  tasks_.supervise("writing the Node", [this] { return run_node_updates(); });
  const auto is_the_node = [this] { return holds_lease(); };
  tasks_.supervise("writing marks", [this, is_the_node] { return mark_writer_.run(is_the_node); });
  tasks_.supervise("removing an earlier data directory's jobs", [this] { return retire_predecessors(); });
}

task<> registration::await_lease() {
  while (!holds_lease()) co_await changed_.wait_until();
}

std::string registration::error_message() const {
  if (holds_lease()) return {};
  const auto& cause = lease_.is_held() ? node_error_ : lease_error_;
  return cat("this daemon is not the node ", config_->node.name, cause.empty() ? " yet" : ": ", cause);
}

void registration::log_new_error(std::string& last_error, const result<>& outcome) {
  const auto error_message = outcome ? "" : outcome.error().message;
  // The client has logged an outage already.
  const bool is_new = !outcome && error_message != last_error && outcome.error().kind != fault::unavailable;
  if (is_new) log::error(error_message);
  last_error = error_message;
}

task<result<>> registration::check_that_it_is_virtual() {
  const auto present = co_await api_.get(path_);
  if (!present && present.error().kind != fault::not_found) co_return std::unexpected(present.error());
  if (present && try_parse([&] { return is_a_real_node(field(*present, "")); }).value_or(true))
    co_return fail(cat("Node.Name: ", config_->node.name, " is a real machine of the cluster"), fault::conflict);
  co_return result<>();
}

task<> registration::run_lease_renewal() {
  for (;;) {
    result<> renewed;
    if (!lease_.is_held()) renewed = co_await check_that_it_is_virtual();
    if (renewed) renewed = co_await lease_.renew(node_uid_, !is_leaving());
    log_new_error(lease_error_, renewed);
    // Whoever had the Lease in between may have left jobs, which the Node will tell.
    if (!renewed && !lease_.is_held()) is_registered_ = false;
    if (lease_.is_held()) {
      set_lease_holder(pods::lease_holder::this_daemon);
    } else {
      set_lease_holder(lease_.is_anothers() ? pods::lease_holder::another : pods::lease_holder::unknown);
    }
    changed_.notify_all();
    co_await io::sleep_for(renewed ? renewal_period : renewal_retry);
  }
}

/// A renewal that hangs can outlast the Lease.
task<> registration::run_expiry_check() {
  for (;; co_await io::sleep_for(renewal_retry)) {
    const bool has_expired = lease_holder_ == pods::lease_holder::this_daemon && !lease_.is_held();
    if (has_expired) set_lease_holder(pods::lease_holder::unknown);
  }
}

void registration::set_lease_holder(pods::lease_holder holder) {
  lease_holder_ = holder;
  metrics::gauge(lease_held_metric) = holder == pods::lease_holder::this_daemon ? 1 : 0;
  backend_->set_lease_holder(holder);
}

task<> registration::run_node_updates() {
  std::string written_fingerprint;
  for (instant next_poll;; co_await changed_.wait_until(steady_now() + desired_node_period)) {
    if (!lease_.is_held()) continue;
    auto described = co_await backend_->describe_pool();
    const bool wants_no_taints = config_->taints && config_->taints->empty();
    desired_node desired{std::move(described),
                         instance_,
                         retired_,
                         config_->kubernetes->default_taint && !wants_no_taints,
                         architecture_of(*config_),
                         backend_->announce_pod_network()};
    const auto fingerprint = try_parse([&] { return fingerprint_of(desired); }).value_or("");
    if (is_registered_ && fingerprint == written_fingerprint && steady_now() < next_poll) continue;

    auto updated = co_await update_node(std::move(desired));
    if (updated && !is_registered_) updated = co_await mark_writer_.take_over(node_uid_);
    // A conflict means only that another has written first.
    if (updated || updated.error().kind != fault::conflict) log_new_error(node_error_, updated);
    if (!updated) continue;
    if (!std::exchange(is_registered_, true)) log::info("this daemon is the node ", config_->node.name);
    written_fingerprint = fingerprint;
    next_poll = steady_now() + node_poll_period;
    changed_.notify_all();
  }
}

task<> registration::refresh_server_version() {
  if (steady_now() < next_version_read_) co_return;
  const auto answer = co_await api_.get("/version");
  const auto version = answer.and_then(
      [](const json::value& read) { return try_parse([&] { return field(read, "")["gitVersion"].required_text(); }); });
  if (!version) co_return;
  server_version_ = *version;
  next_version_read_ = steady_now() + heartbeat_period;
}

task<result<>> registration::update_node(desired_node desired) {
  co_await refresh_server_version();
  desired.server_version = server_version_;
  auto present = co_await api_.get(path_);
  const bool is_missing = !present && present.error().kind == fault::not_found;
  if (is_missing && is_leaving()) co_return fail("the Node has gone, and is not made again after `leave`");
  if (is_missing) present = json::object{{"metadata", json::object{{"name", config_->node.name}}}};
  auto configured = present.and_then([&](const json::value& node) {
    return try_parse([&] {
      const auto changed = with_our_settings(node.as_object(), desired);
      return is_missing ? with_our_status(changed, desired, {}, wall_now()) : changed;
    });
  });
  if (!configured) co_return std::unexpected(configured.error());
  if (is_missing) {
    present = co_await api_.create("/api/v1/nodes", *configured);
    status_written_ = steady_now();
  } else if (*configured != present->as_object()) {
    present = co_await api_.replace(path_, *configured);
  }

  const auto reported = present.and_then([&](const json::value& node) {
    return try_parse([&] {
      const field top(node, "");
      const auto owned = ownership_of(top);
      node_uid_ = top["metadata"]["uid"].text();
      traits_ = read_node_traits(top);
      predecessors_ = owned.predecessors;
      std::erase_if(retired_, [&](const std::string& each) { return !std::ranges::contains(predecessors_, each); });
      return with_our_status(node.as_object(), desired, owned.resources, wall_now());
    });
  });
  if (!reported) co_return std::unexpected(reported.error());
  const bool is_heartbeat_due = !is_registered_ || steady_now() > status_written_ + heartbeat_period;
  if (!is_heartbeat_due && !status_differs(*reported, present->as_object())) co_return result<>();
  const auto written = co_await api_.replace(path_ + "/status", *reported);
  if (written) status_written_ = steady_now();
  co_return written.transform([](const json::value& /*node*/) {});
}

task<> registration::retire_predecessors() {
  std::string error_message;
  for (;; co_await io::sleep_for(error_message.empty() ? 1s : 5s)) {
    if (!holds_lease()) continue;
    for (const auto& former : strings(predecessors_)) {
      if (std::ranges::contains(retired_, former)) continue;
      auto removed = co_await backend_->remove_jobs_of(former);
      if (!removed) removed = fail(cat("cannot remove the jobs of instance ", former, ": ", removed.error().message));
      log_new_error(error_message, removed);
      if (!removed) continue;
      log::warning("this node had the data directory ", former, " before; the jobs of that one have been removed");
      retired_.push_back(former);
    }
  }
}

}  // namespace interlink::kubelet
