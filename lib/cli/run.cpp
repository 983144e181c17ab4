#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "cli/commands.hpp"
#include "cli/daemon_client.hpp"
#include "cli/log_joiner.hpp"
#include "cli/manifest.hpp"
#include "cli/pod_view.hpp"
#include "cli/terminal.hpp"
#include "common/io/files.hpp"
#include "common/io/signals.hpp"
#include "common/io/system.hpp"
#include "common/io/task_group.hpp"
#include "daemon/config/yaml.hpp"

namespace interlink::cli {
namespace {

constexpr duration run_poll_period = 250ms;
/// Long enough for the daemon to be restarted under a running pod.
constexpr duration daemon_outage_timeout = 60s;

std::string new_pod_uid() {
  return cat(io::random_hex(8), "-", io::random_hex(4), "-4", io::random_hex(3), "-8", io::random_hex(3), "-",
             io::random_hex(12));
}

result<json::value> read_manifests(const strings& names, const std::string& uid) {
  std::vector<manifest_file> files;
  for (const auto& name : names) {
    auto text = io::read_file(name == "-" ? "/dev/stdin" : name, config::max_yaml_bytes);
    if (!text) return std::unexpected(text.error());
    files.push_back({name, std::move(*text)});
  }
  return make_create_request(files, uid, wall_now());
}

/// One pod, from /create to /delete.
class pod_run {
 public:
  pod_run(const config::settings& config, json::value request, std::string uid)
      : daemon_(config), request_(std::move(request)), uid_(std::move(uid)) {}

  /// The first signal deletes the pod, and a second one does not wait for that.
  void interrupt(int signal) {
    if (signal_ != 0) _exit(128 + signal);
    signal_ = signal;
    changed_.notify();
  }

  task<int> execute(duration daemon_timeout) {
    const auto reached = co_await wait_for_daemon(steady_now() + daemon_timeout);
    if (signal_ != 0) co_return 128 + signal_;
    if (!reached)
      co_return report_failure(reached.error().message + "; is `interlink-htcondor` running with this config?");

    daemon_client::request create{.method = "POST", .target = "/create", .body = to_text(request_)};
    const auto created = co_await daemon_.call(std::move(create));
    if (!created && created.error().kind == fault::rejected) co_return report_failure(created.error().message);
    // Without an answer the pod may exist all the same, so it is deleted too.
    result<int> code = created.transform([](const std::string& /*answer*/) { return 0; });
    if (created) code = co_await watch();
    if (!code) report_failure(code.error().message);
    if (signal_ != 0) print_notice("deleting the pod");

    daemon_client::request removal{.method = "POST", .target = "/delete", .body = to_text(request_.at("pod"))};
    const auto deleted = co_await daemon_.call(std::move(removal));
    if (!deleted) report_failure(cat("the pod ", uid_, " was not deleted: ", deleted.error().message));
    co_return signal_ != 0 ? 128 + signal_ : code.value_or(1);
  }

 private:
  struct container_log {
    log_joiner joiner;
    int printed_run = -1;  // the last run whose log is complete
    int failures = 0;      // since the pod ended
    bool busy = false;     // a fetch is under way
  };

  task<result<std::string>> wait_for_daemon(instant deadline) {
    for (;;) {
      daemon_client::request health{.target = "/healthz", .limit = std::max<duration>(deadline - steady_now(), 10s)};
      auto answer = co_await daemon_.call(std::move(health));
      if (answer || signal_ != 0 || steady_now() >= deadline) co_return answer;
      co_await changed_.wait_until(steady_now() + run_poll_period);
    }
  }

  task<result<int>> watch() {
    for (auto last_answer = steady_now(); signal_ == 0;) {
      auto target = "/pods?uid=" + uid_;
      const auto answer = co_await daemon_.get_json(std::move(target));
      const auto pods = answer.and_then(read_pod_views);
      if (!pods && steady_now() - last_answer > daemon_outage_timeout) co_return std::unexpected(pods.error());
      if (pods) {
        last_answer = steady_now();
        if (pods->empty() || pods->front().state == "Deleting") co_return fail("the pod was deleted by someone else");
        const auto& pod = pods->front();
        const bool logs_printed = follow_logs(pod);
        // The pod's result comes after the last line of the logs.
        if (!pod.ended() || logs_printed) print_progress(pod);
        if (pod.ended() && logs_printed) co_return exit_code_of(pod);
      }
      co_await changed_.wait_until(steady_now() + run_poll_period);
    }
    co_return 0;
  }

  void print_progress(const pod_view& pod) {
    if (std::exchange(job_, pod.job) != pod.job && !pod.job.empty())
      print_notice(cat("pod ", pod.name, ": submitted as job ", pod.job));
    auto lines = progress_lines(pod);
    progress_.resize(lines.size());
    for (std::size_t step = 0; step < lines.size(); ++step) {
      const auto at = pod.ended() ? (step + 1) % lines.size() : step;
      if (!lines[at].empty() && lines[at] != progress_[at]) print_notice(lines[at]);
    }
    progress_ = std::move(lines);
  }

  /// Starts the fetches that are due. True if nothing is left to show.
  bool follow_logs(const pod_view& pod) {
    bool is_all_printed = true;
    for (const auto& each : pod.containers) {
      const auto label = pod.containers.size() > 1 ? cat("[", each.name, "] ") : "";
      auto& log = logs_.try_emplace(each.name, log_joiner(label)).first->second;
      if (!log.busy && log.printed_run < each.logged_run()) {
        log.busy = true;
        const auto skip_run = [&log, run = each.logged_run()] {
          log.printed_run = run;
          log.busy = false;
        };
        tasks_.spawn("the log of " + each.name, fetch_log(each, pod.ended(), &log), skip_run);
      }
      is_all_printed = is_all_printed && !log.busy;
      if (log.busy && each.role == "init") break;
    }
    return is_all_printed;
  }

  task<result<std::string>> fetch_run(std::string container, bool previous, container_log* log) {
    const auto& metadata = request_.at("pod").at("metadata");
    const json::object options{{"Timestamps", true}, {"Follow", !previous}, {"Previous", previous}};
    const json::object body{{"Namespace", metadata.at("namespace")},
                            {"PodName", metadata.at("name")},
                            {"PodUID", uid_},
                            {"ContainerName", container},
                            {"Opts", options}};
    daemon_client::request fetch{.target = "/getLogs", .body = to_text(body)};
    fetch.sink = [log](std::string_view bytes) { print(log->joiner.feed(bytes)); };
    auto outcome = co_await daemon_.call(std::move(fetch));
    print(log->joiner.finish());
    co_return outcome;
  }

  task<> fetch_log(container_view container, bool pod_ended, container_log* log) {
    // Whatever the count says, since the container may have restarted after it was taken.
    co_await fetch_run(container.name, true, log);
    const auto outcome = co_await fetch_run(container.name, false, log);
    // A container that ended without ever starting has no log, and the daemon says so.
    const bool gives_up = !outcome && (pod_ended || container.state == "terminated") && ++log->failures >= 3;
    if (gives_up && container.exit_code == 0)
      print_notice(cat("container ", container.name, ": ", outcome.error().message));
    if (outcome || gives_up) log->printed_run = container.logged_run();
    log->busy = false;
    if (outcome) changed_.notify();
  }

  daemon_client daemon_;
  json::value request_;
  std::string uid_;
  std::map<std::string, container_log> logs_;
  std::string job_;
  strings progress_;  // the lines as last printed
  io::auto_reset_event changed_;
  int signal_ = 0;  // the one that has interrupted the run
  io::task_group tasks_;
};

}  // namespace

int run_pod(const config::settings& config, const run_options& options) {
  const auto uid = new_pod_uid();
  auto request = read_manifests(options.manifests, uid);
  if (!request) return report_failure(request.error().message);
  if (field(*request, "")["pod"]["spec"]["restartPolicy"].text("Always") == "Always") {
    print_notice("the pod's restartPolicy is Always, so it runs until Ctrl-C");
  }
  pod_run run(config, std::move(*request), uid);
  std::vector<subscription> signals;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP})
    signals.push_back(io::subscribe_to_signal(signal, [&run, signal] { run.interrupt(signal); }));
  return io::run(run.execute(1s * options.wait_for_daemon_seconds));
}

}  // namespace interlink::cli
