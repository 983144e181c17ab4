#include "cli/serve/serve.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/pool/personal.hpp"
#include "cli/serve/api_listeners.hpp"
#include "cli/serve/exit_watchdog.hpp"
#include "cli/serve/logging.hpp"
#include "cli/serve/rehearsal.hpp"
#include "cli/serve/router.hpp"
#include "common/io/signals.hpp"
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
#include "daemon/links/gang_coordinator.hpp"
#include "daemon/server/server.hpp"

namespace interlink::daemon {
namespace {

/// With the wait for a submit, a stop stays within the 30 s that Kubernetes gives a pod.
constexpr duration request_timeout_at_stop = 5s;
constexpr duration response_timeout_at_stop = 10s;
/// Those two, the 5 s for a submit, and 5 s to save the records.
constexpr duration stop_timeout = 25s;
/// Cancelled tasks end at once, unless one waits for file work. All that matters has been saved by then.
constexpr duration teardown_timeout = 2s;

std::string own_runner() { return io::parent_of(io::own_program()) + "/interlink-pod-runner"; }

result<config::settings> load_config(const config::flags& flags) {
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

/// The daemon's components, wired together. Each is declared after those that its tasks use, since its destructor
/// cancels those tasks. To be destroyed outside the loop.
class daemon_instance {
 public:
  daemon_instance(config::settings config, config::flags flags, std::unique_ptr<store::data_directory> disk)
      : config_(std::move(config)),
        flags_(std::move(flags)),
        disk_(std::move(disk)),
        pods_(
            config_, *disk_,
            [this, runner = own_runner()](const std::string& name) {
              return schedd::connect_through(tools_.of(name), {disk_->instance(), name, runner});
            },
            std::bind_front(&capacity::monitor::explain_wait, &capacity_)) {}

  result<> start(std::vector<io::file> inherited_listeners) {
    const auto addresses = open_api_listeners(server_, config_, std::move(inherited_listeners));
    if (!addresses) return std::unexpected(addresses.error());
    auto started = pods_.start();
    if (!started) return started;
    capacity_.start();
    if (config_.link) started = start_link_server();
    if (started && config_.kubernetes) started = start_virtual_node();
    if (!started) return started;
    tasks_.supervise("the measurement of the loop's lag", measure_loop_lag);
    log::info("listening on ", join(*addresses, " and "));
    return {};
  }

  /// Where the daemon listens, its data directory and its flags stay as they are.
  void reload() {
    auto reloaded = load_config(flags_);
    if (!reloaded) return log::error("the settings stay as they were: ", reloaded.error().message);
    if (std::tie(reloaded->address, reloaded->port, reloaded->socket, reloaded->data_directory) !=
        std::tie(config_.address, config_.port, config_.socket, config_.data_directory)) {
      log::warning("a new address, port, socket or data directory takes effect only after a restart");
    }
    std::tie(reloaded->address, reloaded->port, reloaded->socket, reloaded->data_directory, reloaded->htcondor) =
        std::tie(config_.address, config_.port, config_.socket, config_.data_directory, config_.htcondor);
    if (std::exchange(reloaded->link, config_.link) != config_.link)
      log::warning("a change of Link takes effect only after a restart");
    if (config_.kubernetes || reloaded->kubernetes) keep_node_identity(*reloaded);
    keep_cluster_network(reloaded->network);
    auto approved = pods_.approve(*reloaded);
    if (approved) approved = schedd::provide_runners(*reloaded, own_runner(), config_.data_directory);
    if (!approved) return log::error("the settings stay as they were: ", approved.error().message);
    config_ = std::move(*reloaded);
    tools_.update();
    pods_.follow_settings();
    capacity_.reload();
    if (virtual_node_) virtual_node_->follow_settings();
    log::info("reloaded the settings");
  }

  /// Removes the socket that a start has made, if any.
  void close_api() { server_.close(); }

  task<> stop() {
    const exit_watchdog watchdog(stop_timeout, 1, "the stop has timed out; the data directory's file system may hang");
    server_.close();
    links_.close();
    admin_socket_.close();
    if (virtual_node_) virtual_node_->close();
    // interLink sends each create and delete once, so all that have been accepted are read and answered.
    co_await server_.await_requests(steady_now() + request_timeout_at_stop);
    co_await pods_.stop();
    co_await server_.drain(steady_now() + response_timeout_at_stop);
  }

 private:
  result<> start_link_server() {
    if (auto started = links_.start(capacity::internal_address(config_, io::own_addresses())); !started) return started;
    gangs_.start();
    if (const auto opened = admin_socket_.start(); !opened)
      log::warning("the commands exec and port-forward will not work: ", opened.error().message);
    return {};
  }

  result<> start_virtual_node() {
    const auto render_metrics = [this] { return api::render_metrics(backend_); };
    auto opened =
        kubelet::virtual_node::open({config_, pods_, links_, capacity_, tools_, disk_->instance(), render_metrics});
    if (!opened) return std::unexpected(opened.error());
    virtual_node_ = std::move(*opened);
    return virtual_node_->start();
  }

  /// Which node the daemon is, and where that is reached, cannot change while it runs.
  void keep_node_identity(config::settings& reloaded) const {
    const auto identity = [](auto& config) {
      return std::tie(config.kubernetes, config.node.name, config.node.internal_ip, config.node.kubelet_port);
    };
    if (identity(reloaded) != identity(config_))
      log::warning("a change of Kubernetes, or of the node's name, address or port, takes effect only after a restart");
    identity(reloaded) = identity(config_);
  }

  void keep_cluster_network(config::network_settings& reloaded) const {
    const auto fixed = [](auto& network) { return std::tie(network.pod_cidr, network.cluster_dns); };
    if (fixed(reloaded) != fixed(config_.network))
      log::warning("a change of Network.PodCIDR or Network.ClusterDNS takes effect only after a restart");
    fixed(reloaded) = fixed(config_.network);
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
  capacity::monitor capacity_{
      config_,
      tools_,
      {{std::bind_front(&pods::service::owns, &pods_), std::bind_front(&pods::service::submits_as, &pods_)},
       [this] { return contact(); }}};
  links::link_server links_{config_, pods_};
  links::gang_coordinator gangs_{pods_, links_};
  links::admin_socket admin_socket_{{&config_, &pods_, &links_}};
  api::backend backend_{
      .config = config_,
      .pods = pods_,
      .node = capacity_,
      .node_error = [this] { return virtual_node_ ? virtual_node_->error_message() : ""; },
      .link_state = [this](const std::string& uid) { return links_.state_of(uid); },
      .network_report = [this] { return virtual_node_ ? virtual_node_->network_report() : std::nullopt; }};
  std::unique_ptr<kubelet::virtual_node> virtual_node_;
  http::server server_{api::make_router(backend_)};
  io::task_group tasks_;
};

/// What outlives the loop's run.
struct process_state {
  io::auto_reset_event stop_requested;
  std::unique_ptr<daemon_instance> daemon;
  subscription on_sigterm = io::subscribe_to_signal(SIGTERM, [this] { stop_requested.notify(); });
  subscription on_sigint = io::subscribe_to_signal(SIGINT, [this] { stop_requested.notify(); });
  subscription on_sighup = io::subscribe_to_signal(SIGHUP, [this] {
    if (daemon) daemon->reload();
  });
};

/// The part of a start that comes before there is a `daemon_instance`.
task<result<std::unique_ptr<store::data_directory>>> open_disk(const config::settings* config, bool has_personal_pool) {
  if (has_personal_pool && config->htcondor.remote())
    co_return fail("--personal-pool cannot go with --collector-host and --schedd-host");
  auto disk = co_await store::data_directory::open(config->data_directory);
  if (!disk) co_return disk;
  if (const auto provided = schedd::provide_runners(*config, own_runner(), config->data_directory); !provided)
    co_return std::unexpected(provided.error());
  co_return disk;
}

/// Ends the process with no destructor, since that of a `daemon_instance` would run the loop.
[[noreturn]] void end_rehearsal(const result<std::string>& verdict) {
  const bool is_told = io::file(STDOUT_FILENO).write(verdict ? *verdict : verdict.error().message);
  _exit(verdict && is_told ? 0 : 1);
}

/// The real start, on a copy of the data directory. It only queues its tasks, and the loop never runs them here, so
/// neither the schedd nor the API server hears of this daemon.
[[noreturn]] void rehearse(const serve_options& options) {
  auto config = load_config(options.flags);
  if (!config) end_rehearsal(std::unexpected(config.error()));
  log::set_threshold(log::level::error);
  const auto real_directory = config->data_directory;
  const auto success = prepare_rehearsal(*config, options.rehearsal_directory, options.rehearses_service);
  if (!success) end_rehearsal(success);
  const auto in_real_terms = [&real_directory, copy = config->data_directory](const error& cause) {
    return fail(replace_all(cause.message, copy, real_directory));
  };
  auto disk = io::run(open_disk(&*config, options.personal_pool));
  if (!disk) end_rehearsal(in_real_terms(disk.error()));

  daemon_instance daemon(std::move(*config), options.flags, std::move(*disk));
  const auto started = daemon.start({});
  daemon.close_api();
  if (!started) end_rehearsal(in_real_terms(started.error()));
  end_rehearsal(success);
}

task<result<>> run_daemon(process_state* process, serve_options options, std::vector<io::file> inherited_listeners) {
  auto config = load_config(options.flags);
  if (!config) co_return std::unexpected(config.error());
  auto disk = co_await open_disk(&*config, options.personal_pool);
  if (!disk) co_return std::unexpected(disk.error());

  result<std::unique_ptr<pool::personal>> personal_pool;
  if (options.personal_pool) {
    personal_pool = co_await pool::personal::start(config->data_directory + "/pool");
    if (!personal_pool) co_return std::unexpected(personal_pool.error());
    config->htcondor.config_file = (*personal_pool)->config_file();
    log::info("the personal pool is up; its tools need CONDOR_CONFIG=", config->htcondor.config_file);
  }

  process->daemon = std::make_unique<daemon_instance>(std::move(*config), options.flags, std::move(*disk));
  auto outcome = process->daemon->start(std::move(inherited_listeners));
  if (outcome) {
    io::notify_service_manager("READY=1");
    co_await process->stop_requested.wait_until();
    io::notify_service_manager("STOPPING=1");
    log::info("stopping; jobs ", *personal_pool ? "stop with the personal pool" : "keep running");
    co_await process->daemon->stop();
  }
  if (*personal_pool) co_await (*personal_pool)->stop();
  co_return outcome;
}

}  // namespace

int serve(const serve_options& options) {
  if (!options.rehearsal_directory.empty()) rehearse(options);
  // Before anything else can open a descriptor under one of their numbers.
  auto inherited = io::take_inherited_listeners();
  if (!inherited) {
    log::error(inherited.error().message);
    return 1;
  }
  raise_file_limit();
  io::prefer_short_time_slices();
  process_state process;
  const auto outcome = io::run(run_daemon(&process, options, std::move(*inherited)));
  if (!outcome) log::error(outcome.error().message);
  const int exit_code = outcome ? 0 : 1;
  const exit_watchdog watchdog(teardown_timeout, exit_code, "exiting with file work still under way");
  process.daemon.reset();
  return exit_code;
}

}  // namespace interlink::daemon
