#include "cli/leave.hpp"

#include <unistd.h>

#include <CLI/CLI.hpp>

#include "cli/daemon_user.hpp"
#include "cli/leave_directory.hpp"
#include "cli/leave_node.hpp"
#include "cli/terminal.hpp"
#include "cli/workspace.hpp"
#include "common/util/log.hpp"

namespace interlink::cli {
namespace {

constexpr duration first_leave_pause = 250ms;
constexpr duration max_leave_pause = 4s;
/// A wait that ends sooner is not worth a line.
constexpr duration quiet_wait = 2s;
/// For a running daemon to write how its pods have ended.
constexpr duration final_status_timeout = 10s;

/// One run of the command: a list of steps, each of which is repeated until it succeeds.
class departure {
 public:
  departure(const config::settings& config, const leave_options& options, std::string instance,
            const std::string& scratch_directory, k8s_client::endpoint* server)
      : config_(&config),
        options_(&options),
        instance_(instance),
        jobs_(config, scratch_directory, std::move(instance)) {
    if (server != nullptr) api_.emplace(*server, 1);
    if (options.instance.empty()) directory_.emplace(config.data_directory);
  }

  /// Fails at the deadline, or when a step cannot succeed. `remaining_steps` then tells how far it came.
  task<result<>> run() {
    tasks_.spawn("leaving", run_steps(), [this] { end(fail("internal error")); });
    co_await ended_.wait_until(steady_now() + std::chrono::seconds(options_->timeout_seconds));
    co_await tasks_.cancel_and_join();
    if (outcome_) co_return *outcome_;
    const auto cause = last_error_.empty() ? "" : ": " + last_error_;
    co_return fail(cat("not finished after ", options_->timeout_seconds, " s", cause), fault::timed_out);
  }

  [[nodiscard]] bool has_changed_anything() const { return next_step_ >= first_change; }
  [[nodiscard]] strings remaining_steps() const {
    strings names;
    for (const auto& each : std::span(steps).subspan(next_step_)) {
      if (applies(each)) names.emplace_back(each.name);
    }
    return names;
  }

 private:
  /// What a step has no work without.
  enum class subject : std::uint8_t { cluster, node, directory, jobs, account };
  struct step {
    std::string_view name;
    subject about;
    task<result<>> (departure::*run)();
  };

  [[nodiscard]] bool applies(const step& next) const {
    switch (next.about) {
      case subject::cluster: return api_.has_value();
      case subject::node: return node_.has_value();
      case subject::directory: return directory_.has_value();
      case subject::jobs: return !options_->abandons_jobs;
      case subject::account: return node_.has_value() && !options_->keeps_account;
    }
    return true;
  }

  void end(result<> outcome) {
    outcome_ = std::move(outcome);
    ended_.notify();
  }

  task<> run_steps() {
    const auto last = options_->confirmed_name.empty() ? first_change : steps.size();
    for (; next_step_ < last; ++next_step_) {
      const auto& next = steps.at(next_step_);
      if (!applies(next)) continue;
      auto outcome = co_await repeat(&next);
      if (!outcome) co_return end(std::move(outcome));
    }
    end({});
  }

  task<result<>> repeat(const step* next) {
    step_began_ = steady_now();
    last_error_.clear();
    std::string announced;
    for (duration pause = first_leave_pause;; pause = std::min<duration>(pause * 3 / 2, max_leave_pause)) {
      auto outcome = co_await (this->*next->run)();
      if (outcome) co_return outcome;
      const bool may_pass = outcome.error().kind == fault::unavailable || outcome.error().kind == fault::conflict;
      if (!may_pass || options_->confirmed_name.empty()) co_return outcome;
      last_error_ = outcome.error().message;
      const bool is_worth_a_line = steady_now() > step_began_ + quiet_wait && announced != last_error_;
      if (is_worth_a_line) {
        announced = last_error_;
        print_notice("waiting: " + announced);
      }
      co_await io::sleep_for(pause);
    }
  }

  // The steps that change nothing.

  /// Asks with the daemon's own credential, which an earlier run may have ended.
  task<bool> is_node_of_another_cluster() {
    if (options_->kubeconfig.empty()) co_return false;
    const auto server = k8s_client::open_endpoint(config_->kubernetes->kubeconfig);
    if (!server) co_return false;
    k8s_client::client api(**server, 1);
    const auto owner = co_await read_node_owner(&api, config_->node.name);
    co_return owner.has_value() && owner->instance == instance_;
  }

  task<result<>> find_node() {
    const auto& name = config_->node.name;
    const auto owner = co_await read_node_owner(&*api_, name);
    if (!owner) co_return std::unexpected(owner.error());
    bool is_elsewhere = false;
    if (owner->instance != instance_) is_elsewhere = co_await is_node_of_another_cluster();
    if (is_elsewhere)
      co_return fail(cat(options_->kubeconfig, " leads to another cluster than the one in which the daemon is a node"));
    if (!owner->node_uid.empty() && owner->instance != instance_) {
      const auto whose = owner->instance.empty() ? "no daemon's" : "that of the instance " + owner->instance;
      print(cat("the node ", name, " is ", whose, ", so it stays with its pods, volumes and account\n"));
      co_return result<>();
    }
    if (owner->node_uid.empty()) print(cat("the cluster has no node ", name, "\n"));
    jobs_.include_predecessors(owner->predecessors);
    node_.emplace(*api_, name, owner->node_uid, kubelet::holder_identity::of(instance_, config_->data_directory));
    co_return result<>();
  }

  task<result<>> survey_node() {
    auto allowed = co_await node_->check_permissions();
    if (!allowed) co_return allowed;
    const auto pods = co_await node_->list_pods();
    if (!pods) co_return std::unexpected(pods.error());
    const auto volumes = co_await node_->list_volumes();
    if (!volumes) co_return std::unexpected(volumes.error());
    print(cat("the node ", config_->node.name, " has ", pods->size(), " pod(s), and ", volumes->size(),
              " volume(s) whose files stay\n"));
    co_return result<>();
  }

  task<result<>> survey_account() {
    const auto objects = co_await list_account_objects(&*api_, config_->node.name);
    co_return objects.transform([](const auto& all) { print(cat("its account has ", all.size(), " object(s)\n")); });
  }

  task<result<>> read_records() { return directory_->take_if_unused(&jobs_); }

  task<result<>> survey_jobs() {
    const auto count = co_await jobs_.count();
    co_return count.transform(
        [&](std::size_t all) { print(cat("the instance ", instance_, " has ", all, " job(s)\n")); });
  }

  task<result<>> check_lease() {
    if (options_->confirmed_name.empty()) co_return result<>();
    co_return co_await node_->check_lease();
  }

  // The others.

  task<result<>> cordon() { return node_->cordon(); }
  task<result<>> delete_pods() { return node_->delete_pods(); }
  task<result<>> stop_admission() { return directory_->stop_admission(&jobs_); }

  task<result<>> remove_jobs() {
    auto removing = directory_ ? directory_->remove_pods(&jobs_) : jobs_.remove_all();
    auto removed = co_await std::move(removing);
    if (removed) print("no schedd has a job of this daemon any more\n");
    co_return removed;
  }

  /// The daemon knows the containers' exit codes, which `release_pods` cannot give.
  task<result<>> await_final_statuses() {
    const bool has_daemon = directory_ && directory_->has_daemon();
    if (!has_daemon || steady_now() > step_began_ + final_status_timeout) co_return result<>();
    const auto pods = co_await node_->list_pods();
    if (!pods) co_return std::unexpected(pods.error());
    const auto is_terminating = [](const leaving_pod& pod) { return pod.is_deleted && !pod.is_released; };
    if (std::ranges::none_of(*pods, is_terminating)) co_return result<>();
    co_return fail("the daemon is writing its pods' last statuses", fault::unavailable);
  }

  task<result<>> release_volumes() { return node_->release_volumes(); }
  task<result<>> delete_node() { return node_->delete_node(); }

  /// Controllers replace a deleted pod until they notice that the Node has gone, and some for longer.
  task<result<>> release_pods() {
    auto released = co_await node_->release_pods();
    if (!released) co_return released;
    const auto pods = co_await node_->list_pods();
    if (!pods) co_return std::unexpected(pods.error());
    if (!pods->empty() && steady_now() < step_began_ + quiet_wait) co_return fail("pods remain", fault::unavailable);
    for (const auto& pod : *pods) {
      const std::string_view why = pod.is_released ? "a finalizer keeps it" : "it was bound after the Node had gone";
      print(cat("the pod ", pod.namespace_name, "/", pod.name, " remains without a job: ", why, "\n"));
    }
    co_return released;
  }

  task<result<>> delete_account() { return delete_account_objects(&*api_, config_->node.name); }

  task<result<>> finish() {
    if (directory_->has_daemon()) print("the daemon still runs, and takes no pods until it is started again\n");
    co_return directory_->finish();
  }

  static constexpr std::size_t first_change = 6;
  /// The Node goes only after the jobs, since it names the instance whose they are.
  static constexpr std::array steps{step{"read the Node", subject::cluster, &departure::find_node},
                                    step{"list the pods and volumes", subject::node, &departure::survey_node},
                                    step{"list the account's objects", subject::account, &departure::survey_account},
                                    step{"read the data directory", subject::directory, &departure::read_records},
                                    step{"list the jobs", subject::jobs, &departure::survey_jobs},
                                    step{"read the Lease", subject::node, &departure::check_lease},
                                    step{"cordon the node", subject::node, &departure::cordon},
                                    step{"delete the pods", subject::node, &departure::delete_pods},
                                    step{"tell the daemon", subject::directory, &departure::stop_admission},
                                    step{"remove the jobs", subject::jobs, &departure::remove_jobs},
                                    step{"await the pods' statuses", subject::node, &departure::await_final_statuses},
                                    step{"release the volumes", subject::node, &departure::release_volumes},
                                    step{"delete the Node and its Lease", subject::node, &departure::delete_node},
                                    step{"remove the pods' objects", subject::node, &departure::release_pods},
                                    step{"delete the account", subject::account, &departure::delete_account},
                                    step{"withdraw the request", subject::directory, &departure::finish}};

  const config::settings* config_;
  const leave_options* options_;
  std::string instance_;
  daemon_jobs jobs_;
  std::optional<k8s_client::client> api_;       // nothing for a daemon that is no node
  std::optional<node_removal> node_;            // nothing also if the Node is another's
  std::optional<leaving_directory> directory_;  // nothing if it is lost

  std::size_t next_step_ = 0;
  instant step_began_;
  std::string last_error_;  // of the step that is under way
  std::optional<result<>> outcome_;
  io::auto_reset_event ended_;
  io::task_group tasks_;
};

/// The Node names an instance too, but that may be another daemon's with the same Node.Name.
result<std::string> choose_instance(const config::settings& config, const leave_options& options,
                                    k8s_client::endpoint* server) {
  auto stored = store::data_directory::instance_of(config.data_directory);
  const bool is_lost = !stored && stored.error().kind == fault::not_found;
  if (!options.instance.empty()) {
    if (!is_lost) return fail(cat("--instance is for a lost data directory, and ", config.data_directory, " is there"));
    if (!is_word(options.instance, "")) return fail("--instance must be letters and digits");
    return options.instance;
  }
  if (!is_lost) return stored;

  auto message = cat("no daemon has used the data directory ", config.data_directory,
                     ". Check --config, or give --instance with the InterlinkInstance of a lost one's jobs");
  if (server != nullptr) {
    k8s_client::client api(*server, 1);
    const auto owner = io::run(read_node_owner(&api, config.node.name));
    if (owner && !owner->instance.empty()) message += cat(". The node ", config.node.name, " has ", owner->instance);
  }
  return fail(message);
}

/// The daemon's user can change the data directory and the daemon's kubeconfig, so root uses neither with its own
/// rights. The schedd then also sees the jobs' owner.
result<> give_up_root(const config::settings& config) {
  if (geteuid() != 0) return {};
  const auto user = find_daemon_user(config.data_directory);
  const bool is_another = user && user->uid != 0;
  return is_another ? become_daemon_user(*user) : result<>();
}

/// Null without --kubeconfig.
result<std::unique_ptr<k8s_client::endpoint>> open_as_administrator(const config::settings& config,
                                                                    const leave_options& options) {
  if (options.kubeconfig.empty()) return nullptr;
  if (!config.kubernetes) return fail("--kubeconfig is for a node, and the config has no Kubernetes section");
  auto server = k8s_client::open_endpoint(options.kubeconfig);
  if (!server) return server;
  // An `exec` plugin runs at the first call, and needs the caller's own rights.
  k8s_client::client api(**server, 1);
  if (geteuid() == 0) (void)io::run(api.get("/version"));
  return server;
}

int report_unfinished(const departure& run, const error& cause) {
  report_failure(cause.message);
  if (cause.kind == fault::forbidden) print_notice("Give an administrator's credential with --kubeconfig.");
  if (!run.has_changed_anything()) {
    print_notice("Nothing has been removed.");
  } else {
    print_notice(cat("Still to do: ", join(run.remaining_steps(), ", "), ". Run the command again to go on."));
  }
  return 1;
}

}  // namespace

void add_leave_flags(CLI::App& command, leave_options& options) {
  command.add_option("--confirm", options.confirmed_name, "The config's Node.Name; without it, nothing is removed")
      ->type_name("NAME");
  command.add_option("--kubeconfig", options.kubeconfig, "An administrator's credential (default: the daemon's)")
      ->type_name("FILE");
  command.add_option("--timeout", options.timeout_seconds, "When to give up (default: 600)")
      ->check(CLI::Range(1, 86400).description(""))
      ->type_name("SECONDS");
  command.add_option("--instance", options.instance, "Whose jobs to remove, if the data directory is lost")
      ->type_name("ID");
  command.add_flag("--keep-account", options.keeps_account, "Leave the objects that `join` has made");
  command.add_flag("--abandon-jobs", options.abandons_jobs, "Ask no schedd, for a pool that is gone for good");
  command.add_flag("--dummy-job", "Accepted as by the daemon, and unused")->group("");
}

int leave(const config::settings& config, const leave_options& options) {
  log::set_threshold(log::level::error);
  const auto& name = config.node.name;
  if (!options.confirmed_name.empty() && options.confirmed_name != name)
    return report_failure(cat("--confirm names ", quote(options.confirmed_name), ", but Node.Name is ", name));
  auto server = open_as_administrator(config, options);
  if (!server) return report_failure(server.error().message);
  if (const auto unprivileged = give_up_root(config); !unprivileged)
    return report_failure(unprivileged.error().message);
  if (config.kubernetes && !*server) server = k8s_client::open_endpoint(config.kubernetes->kubeconfig);
  if (!server) return report_failure(server.error().message);
  const auto instance = choose_instance(config, options, server->get());
  if (!instance) return report_failure(instance.error().message);
  const auto scratch = workspace::make();
  if (!scratch) return report_failure(scratch.error().message);

  departure run(config, options, *instance, scratch->path(), server->get());
  const auto outcome = io::run(run.run());
  if (!outcome) return report_unfinished(run, outcome.error());
  if (options.confirmed_name.empty())
    return report_failure(cat("nothing has been removed. To end these pods and jobs for good, add --confirm ", name));
  if (options.abandons_jobs) print("no schedd has been asked, so jobs of the instance " + *instance + " may remain\n");
  return 0;
}

}  // namespace interlink::cli
