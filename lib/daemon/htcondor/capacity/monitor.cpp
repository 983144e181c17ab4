#include "daemon/htcondor/capacity/monitor.hpp"

#include <array>

#include "common/io/files.hpp"
#include "common/io/system.hpp"
#include "common/util/log.hpp"
#include "daemon/htcondor/capacity/collector.hpp"
#include "daemon/htcondor/capacity/host.hpp"
#include "daemon/htcondor/capacity/object.hpp"
#include "daemon/htcondor/capacity/poller.hpp"
#include "daemon/htcondor/capacity/pool_view.hpp"
#include "daemon/htcondor/capacity/requirements.hpp"
#include "daemon/htcondor/capacity/script.hpp"
#include "daemon/htcondor/tools/credential.hpp"

namespace interlink::capacity {
namespace {

/// interLink gives up on a request after two minutes, and a silent collector can take nearly as long to fail.
constexpr duration first_poll_timeout = 30s;
/// For a source that is good to have, but must not hold up the others if it hangs.
constexpr duration brief_timeout = 2s;
/// Each takes a query of the collector.
constexpr std::size_t max_constraints_per_poll = 4;

/// Nothing while any access point's credential can be used.
task<std::optional<std::string>> credential_error(const config::settings* config) {
  std::vector<config::htcondor_settings> all;
  for (const auto& each : config->access_points) all.push_back(config->htcondor_for(each));
  std::optional<std::string> error_message;
  co_await io::offload_reading([&] {
    for (const auto& each : all) {
      error_message = condor::check_credential(each, wall_now());
      if (!error_message) break;
    }
  });
  co_return error_message;
}

condition ready_condition(const schedd_contact& schedd) {
  condition ready{.type = "Ready", .heartbeat = schedd.checked, .transition = schedd.since};
  if (schedd.checked == 0) return ready;
  if (schedd.reachable) {
    ready.last = {true, "ScheddReachable", "the schedd answers"};
  } else {
    ready.last = {false, "ScheddUnreachable", "the schedd does not answer: " + schedd.error_message};
  }
  return ready;
}

check_result network_unavailable(const result<snapshot>& listing) {
  if (listing) return {false, "CollectorReachable", "the collector answers"};
  return {true, "CollectorUnreachable", listing.error().message};
}

/// Nothing unless the schedd has been away for that many seconds.
std::optional<std::string> long_outage(const schedd_contact& schedd, int seconds) {
  if (schedd.checked == 0 || schedd.reachable) return std::nullopt;
  if ((wall_now() - schedd.since) / one_second < seconds) return std::nullopt;
  return cat("the schedd has not answered since ", format_time(schedd.since), ": ", schedd.error_message);
}

}  // namespace

/// The latest answer of each source, and the coroutines that poll them.
struct monitor::state {
  const config::settings* config;
  condor::clients* tools;
  own_jobs jobs;
  collector source;

  poller pool_poller{"the query of the collector"};
  poller script_poller{"ClusterResourcesScript"};
  poller host_poller{"measuring the data directory"};

  pool_view pool;
  matching_slots matches;
  report scripted;  // the script's last good answer
  bool has_script_answered = false;
  string_map pinged_accelerators;
  outage_capacity room;
  strings addresses = io::own_addresses();  // read before serving begins, in case the first poll of the host hangs

  condition network{.type = "NetworkUnavailable"};
  condition memory{.type = "MemoryPressure"};
  condition disk{.type = "DiskPressure"};
  condition full{.type = "OutOfDisk"};

  [[nodiscard]] bool has_script() const { return !config->capacity.script.empty(); }
  [[nodiscard]] instant next_poll() const { return steady_now() + 1s * config->capacity.refresh_seconds; }
  /// The one that the node's figures come from.
  poller& capacity_poller() { return has_script() ? script_poller : pool_poller; }

  /// A node of the daemon's own lets pods queue. interLink's virtual node offers only what is free.
  [[nodiscard]] config::capacity_mode default_mode_of_node() const {
    return config->kubernetes ? config::capacity_mode::total : config::capacity_mode::available;
  }

  /// The last figures that were known, before the quotas.
  [[nodiscard]] report last_report(config::capacity_mode default_mode) const {
    report content;
    if (has_script()) {
      content = scripted;
    } else if (pool.accepted()) {
      content.resources = pool_figures(*pool.accepted(), config->capacity, default_mode);
    }
    if (config->taints) content.taints = config->taints;
    return content;
  }

  /// Why the accepted snapshot may be out of date; empty if it is not.
  [[nodiscard]] std::string pool_warning() const {
    if (!pool_poller.has_polled()) return "the collector has not answered yet";
    if (pool_poller.failing()) return pool_poller.error_message();
    return pool.rejection_reason();
  }

  void record_listing(snapshot listed) {
    const bool was_rejected = !pool.rejection_reason().empty();
    pool.record_listing(std::move(listed), steady_now());
    const bool is_rejected = !pool.rejection_reason().empty();
    if (is_rejected && !was_rejected) log::warning(pool.rejection_reason(), "; the node keeps its figures for now");
    if (was_rejected && !is_rejected) log::info("the node follows the collector again");
  }

  /// After a restart, only the first queue query tells which of the running jobs are ours.
  [[nodiscard]] task<> wait_for_queue() const {
    const auto deadline = steady_now() + brief_timeout;
    while (jobs.schedd().checked == 0 && steady_now() < deadline) co_await io::sleep_for(10ms);
  }

  task<> poll_pool() {
    co_await wait_for_queue();
    for (;;) {
      auto listing = co_await source.look(tools->for_collectors(), config->inventory);
      network.update(network_unavailable(listing), wall_now());
      // Those who wait for the first poll wake on a later turn of the loop, and so see the listing.
      pool_poller.record(listing);
      if (listing) {
        record_listing(std::move(*listing));
      } else {
        pool.record_failure();
      }
      co_await pool_poller.wait_for_next_poll(next_poll());
    }
  }

  task<> poll_matches() {
    for (;; co_await io::sleep_for(1s * config->capacity.refresh_seconds)) {
      if (!pool_warning().empty()) continue;
      const auto constraints = matches.due(steady_now(), max_constraints_per_poll);
      for (const auto& constraint : constraints) {
        auto sizes = co_await collector::sizes_where(tools->for_collectors(), constraint);
        if (!sizes) log::debug("cannot tell which machines meet a job's requirements: ", sizes.error().message);
        matches.record(constraint, sizes ? std::optional(std::move(*sizes)) : std::nullopt, steady_now());
      }
    }
  }

  task<> poll_script() {
    for (;;) {
      if (has_script()) {
        const auto answer =
            co_await run_resource_script(config->capacity.script, tools->for_collectors().front()->environment());
        if (answer) scripted = *answer;
        if (answer) has_script_answered = true;
        script_poller.record(answer);
      }
      co_await script_poller.wait_for_next_poll(next_poll());
    }
  }

  task<> poll_host() {
    for (;;) {
      const auto readings = co_await read_host(config->data_directory);
      const auto now = wall_now();
      memory.update(memory_pressure(readings.meminfo), now);
      disk.update(disk_pressure(readings.data_disk), now);
      full.update(out_of_disk(readings.data_disk), now);
      addresses = readings.addresses;
      host_poller.record(readings.data_disk);
      co_await host_poller.wait_for_next_poll(next_poll());
    }
  }
};

monitor::monitor(const config::settings& config, condor::clients& tools, own_jobs jobs) {
  collector source(jobs.claims);
  state_ = std::make_unique<state>(&config, &tools, std::move(jobs), std::move(source));
}

monitor::~monitor() = default;

void monitor::start() {
  tasks_.supervise("the polls of the collector", [this] { return state_->poll_pool(); });
  tasks_.supervise("the checks of waiting jobs' requirements", [this] { return state_->poll_matches(); });
  tasks_.supervise("the runs of ClusterResourcesScript", [this] { return state_->poll_script(); });
  tasks_.supervise("the polls of this machine", [this] { return state_->poll_host(); });
}

void monitor::reload() {
  state_->pool_poller.poll_now();
  state_->script_poller.poll_now();
  state_->host_poller.poll_now();
}

task<result<std::string>> monitor::ping(std::function<bool()> has_jobs) {
  auto& self = *state_;
  auto outage = co_await credential_error(self.config);
  if (!outage) {
    co_await self.capacity_poller().wait_for_first_poll(steady_now() + first_poll_timeout);
    outage = long_outage(self.jobs.schedd(), self.config->node.not_ready_after_seconds);
  }
  if (outage && !has_jobs()) co_return fail(*outage, fault::unavailable);

  auto content = self.last_report(config::capacity_mode::available);
  content.resources = within_quota(content.resources, self.config->capacity.quota);
  if (outage) {
    content.status = "warning";
    content.error = *outage;
    content.resources = self.room.withdraw(content.resources);
  } else if (self.room.is_withdrawn()) {
    content.resources = self.room.restore(content.resources);
  } else if (self.capacity_poller().failing()) {
    // A source that is failing says nothing, and Kubernetes keeps the figures that it has.
    content = report{.taints = self.config->taints};
  }
  if (!outage) zero_vanished(content.resources, self.pinged_accelerators);
  co_return ping_json(content);
}

task<std::string> monitor::node_json() {
  auto& self = *state_;
  const auto began = steady_now();
  co_await self.pool_poller.wait_for_first_poll(began + first_poll_timeout);
  co_await self.host_poller.wait_for_first_poll(began + brief_timeout);
  if (self.has_script()) co_await self.script_poller.wait_for_first_poll(began + brief_timeout);

  const std::array conditions{ready_condition(self.jobs.schedd()), self.network, self.memory, self.disk, self.full};
  const auto address = internal_address(*self.config, self.addresses);
  co_return node_object(*self.config, self.last_report(self.default_mode_of_node()), address, conditions);
}

task<description> monitor::describe() {
  const auto text = co_await node_json();
  const auto& self = *state_;
  description found{.object = parse_json(text).value_or(json::value()),
                    .knows_figures = !self.last_report(self.default_mode_of_node()).resources.empty(),
                    .knows_taints = self.config->taints || !self.has_script() || self.has_script_answered};
  if (const auto pool = self.pool.accepted(); pool && pool->detailed) found.hardware_labels = hardware_labels(*pool);
  co_return found;
}

task<std::string> monitor::inventory_json() {
  auto& self = *state_;
  co_await self.pool_poller.wait_for_first_poll(steady_now() + first_poll_timeout);

  auto pool = self.pool.accepted();
  if (!pool) pool = std::make_shared<const snapshot>();
  auto warning = self.pool_warning();
  co_return co_await write_inventory(std::move(pool), std::move(warning));
}

result<> monitor::ready() const {
  const auto found = ready_condition(state_->jobs.schedd()).last;
  if (!found.holds) return fail("the schedd has not been asked yet", fault::unavailable);
  if (!*found.holds) return fail(found.message, fault::unavailable);
  return {};
}

std::string monitor::explain_wait(const plan::resources& needs, const shared_text& submit_lines) {
  const auto& pool = state_->pool;
  if (state_->pool_poller.failing()) return {};
  // The negotiator cannot match a slot that the collector does not list.
  if (!pool.rejection_reason().empty()) return pool.rejection_reason();
  if (!pool.accepted()) return {};
  return capacity::explain_wait(*pool.accepted(), needs, state_->matches.find(submit_lines, needs, steady_now()));
}

}  // namespace interlink::capacity
