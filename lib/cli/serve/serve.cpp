#include "cli/serve/serve.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include "cli/pool/personal.hpp"
#include "cli/serve/api_listeners.hpp"
#include "cli/serve/logging.hpp"
#include "cli/serve/router.hpp"
#include "common/io/sockets.hpp"
#include "common/io/system.hpp"
#include "common/util/log.hpp"
#include "common/util/metrics.hpp"
#include "daemon/frontends/admin/admin_socket.hpp"
#include "daemon/frontends/admin/routes.hpp"
#include "daemon/frontends/kubelet/virtual_node.hpp"
#include "daemon/htcondor/capacity/object.hpp"
#include "daemon/htcondor/schedd/condor_connection.hpp"
#include "daemon/htcondor/schedd/runners.hpp"
#include "daemon/server/server.hpp"

namespace interlink::daemon {
namespace {

/// With the wait for a submit, a stop stays within the 30 s that Kubernetes gives a pod.
constexpr duration request_timeout_at_stop = 5s;
constexpr duration answer_timeout_at_stop = 10s;

std::string own_runner() { return io::parent_of(io::own_program()) + "/interlink-pod-runner"; }

result<config::settings> load_site(const config::flags& flags) {
  auto loaded = config::load(flags, io::environment());
  if (!loaded) return std::unexpected(loaded.error());
  auto& config = loaded->values;
  start_logging(config);
  for (const auto& warning : loaded->warnings) log::warning(warning);
  if (!config.probes.daemon_networks) config.probes.daemon_networks = io::own_addresses();
  return std::move(config);
}

/// Each connection and link takes a descriptor, and each log that is being read another.
void raise_file_limit() {
  constexpr rlim_t wanted = 65536;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, wanted));
  setrlimit(RLIMIT_NOFILE, &limit);
  // Once there is a second thread, the kernel makes the loop wait each time the descriptor table grows.
  const io::file last(fcntl(STDERR_FILENO, F_DUPFD, std::min(limit.rlim_cur, wanted) - 1));
}

task<> measure_loop_lag() {
  static constexpr metrics::family lag{"interlink_event_loop_lag_seconds", "How late the event loop ran a timer."};
  for (auto& series = metrics::latency(lag);;) {
    const auto due = steady_now() + 100ms;
    co_await io::sleep_for(100ms);
    series.observe(steady_now() - due);
  }
}

/// The daemon's parts, wired together.
class plugin {
 public:
  plugin(config::settings config, config::flags flags, std::unique_ptr<store::data_directory> disk)
      : config_(std::move(config)),
        flags_(std::move(flags)),
        disk_(std::move(disk)),
        pods_(
            config_, *disk_,
            [this, runner = own_runner()](const std::string& name) {
              return schedd::connect_through(tools_.of(name), {disk_->instance(), name, runner});
            },
            [this](const plan::resources& needs) { return node_.explain_wait(needs); }) {}

  result<> start(std::vector<io::file> inherited_listeners) {
    const auto addresses = open_api_listeners(server_, config_, std::move(inherited_listeners));
    if (!addresses) return std::unexpected(addresses.error());
    auto started = pods_.start();
    if (!started) return started;
    node_.start();
    if (config_.link) started = take_links();
    if (started && config_.kubernetes) started = become_a_node();
    if (!started) return started;
    io::supervise("the measurement of the loop's lag", measure_loop_lag);
    log::info("listening on ", join(*addresses, " and "));
    return {};
  }

  /// Where the daemon listens, its data directory and its flags stay as they are.
  void reload() {
    auto fresh = load_site(flags_);
    if (!fresh) return log::error("the settings stay as they were: ", fresh.error().message);
    if (std::tie(fresh->address, fresh->port, fresh->socket, fresh->data_directory) !=
        std::tie(config_.address, config_.port, config_.socket, config_.data_directory)) {
      log::warning("a new address, port, socket or data directory takes effect only after a restart");
    }
    std::tie(fresh->address, fresh->port, fresh->socket, fresh->data_directory, fresh->htcondor) =
        std::tie(config_.address, config_.port, config_.socket, config_.data_directory, config_.htcondor);
    if (std::exchange(fresh->link, config_.link) != config_.link)
      log::warning("a change of Link takes effect only after a restart");
    if (config_.kubernetes || fresh->kubernetes) keep_the_node(*fresh);
    auto approved = pods_.approve(*fresh);
    if (approved) approved = schedd::provide_runners(*fresh, own_runner(), config_.data_directory);
    if (!approved) return log::error("the settings stay as they were: ", approved.error().message);
    config_ = std::move(*fresh);
    tools_.update();
    pods_.follow_settings();
    node_.reload();
    if (virtual_node_) virtual_node_->follow_settings();
    log::info("reloaded the settings");
  }

  task<> stop() {
    server_.close();
    links_.close();
    admin_socket_.close();
    if (virtual_node_) virtual_node_->close();
    // interLink sends each create and delete once, so all that have been accepted are read and answered.
    co_await server_.await_requests(steady_now() + request_timeout_at_stop);
    co_await pods_.stop();
    co_await server_.drain(steady_now() + answer_timeout_at_stop);
  }

 private:
  result<> take_links() {
    if (auto started = links_.start(capacity::internal_address(config_, io::own_addresses())); !started) return started;
    backend_.link_state = [this](const std::string& uid) { return links_.state_of(uid); };
    if (const auto opened = admin_socket_.start(); !opened)
      log::warning("the commands exec and port-forward will not work: ", opened.error().message);
    return {};
  }

  result<> become_a_node() {
    const auto render_metrics = [this] { return api::render_metrics(backend_); };
    auto opened =
        kubelet::virtual_node::open({config_, pods_, links_, node_, tools_, disk_->instance(), render_metrics});
    if (!opened) return std::unexpected(opened.error());
    virtual_node_ = std::move(*opened);
    backend_.node_error = [this] { return virtual_node_->error_message(); };
    return virtual_node_->start();
  }

  /// Which node the daemon is, and where that is reached, cannot change while it runs.
  void keep_the_node(config::settings& fresh) const {
    const auto identity = [](auto& config) {
      return std::tie(config.kubernetes, config.node.name, config.node.internal_ip, config.node.kubelet_port);
    };
    if (identity(fresh) != identity(config_))
      log::warning("a change of Kubernetes, or of the node's name, address or port, takes effect only after a restart");
    identity(fresh) = identity(config_);
  }

  [[nodiscard]] capacity::schedd_contact contact() const {
    const auto schedd = pods_.schedd();
    return {schedd.reachable && schedd.checked != 0, schedd.checked, schedd.since, schedd.error_message};
  }

  config::settings config_;
  config::flags flags_;
  std::unique_ptr<store::data_directory> disk_;
  condor::clients tools_{config_, config_.data_directory};
  pods::service pods_;
  capacity::monitor node_{
      config_, tools_, {[this](std::string_view job) { return pods_.owns(job); }, [this] { return contact(); }}};
  links::link_server links_{config_, pods_};
  links::admin_socket admin_socket_{{&config_, &pods_, &links_}};
  api::backend backend_{config_, pods_, node_};
  http::server server_{api::make_router(backend_)};
  std::unique_ptr<kubelet::virtual_node> virtual_node_;
};

task<result<>> run_daemon(serve_options options, std::vector<io::file> inherited_listeners) {
  // Never destroyed, like the loop: their coroutines are still suspended when the process exits.
  static auto* const stop_asked = new io::auto_reset_event;
  static plugin* running = nullptr;
  for (const int number : {SIGTERM, SIGINT}) io::on_signal(number, [] { stop_asked->notify(); });
  io::on_signal(SIGHUP, [] {
    if (running != nullptr) running->reload();
  });

  auto config = load_site(options.flags);
  if (!config) co_return std::unexpected(config.error());
  auto disk = co_await store::data_directory::open(config->data_directory);
  if (!disk) co_return std::unexpected(disk.error());
  if (auto provided = schedd::provide_runners(*config, own_runner(), config->data_directory); !provided)
    co_return provided;

  result<std::unique_ptr<pool::personal>> own_pool;
  if (options.personal_pool) {
    if (config->htcondor.remote()) co_return fail("--personal-pool cannot go with --collector-host and --schedd-host");
    own_pool = co_await pool::personal::start(config->data_directory + "/pool");
    if (!own_pool) co_return std::unexpected(own_pool.error());
    config->htcondor.config_file = (*own_pool)->config_file();
    log::info("the personal pool is up; its tools need CONDOR_CONFIG=", config->htcondor.config_file);
  }

  running = new plugin(std::move(*config), options.flags, std::move(*disk));
  auto outcome = running->start(std::move(inherited_listeners));
  if (outcome) {
    io::notify_service_manager("READY=1");
    co_await stop_asked->wait_until();
    io::notify_service_manager("STOPPING=1");
    log::info("stopping; jobs ", *own_pool ? "stop with the personal pool" : "keep running");
    co_await running->stop();
  }
  if (*own_pool) co_await (*own_pool)->stop();
  co_return outcome;
}

}  // namespace

int serve(const serve_options& options) {
  // Before anything else can open a descriptor under one of their numbers.
  auto inherited = io::take_inherited_listeners();
  if (!inherited) {
    log::error(inherited.error().message);
    return 1;
  }
  raise_file_limit();
  io::prefer_short_time_slices();
  const auto outcome = io::run(run_daemon(options, std::move(*inherited)));
  if (!outcome) log::error(outcome.error().message);
  return outcome ? 0 : 1;
}

}  // namespace interlink::daemon
