#include "node/monitor.hpp"

#include <sys/statvfs.h>

#include <array>

#include "base/log.hpp"
#include "node/collector.hpp"
#include "node/object.hpp"
#include "node/script.hpp"
#include "os/files.hpp"
#include "os/system.hpp"

namespace interlink::node {
namespace {

/// interLink gives up on a request after two minutes, and a silent collector can take nearly as long to fail.
constexpr duration first_look_patience = 30s;
/// For a source that is good to have, but must not hold up the others if it hangs.
constexpr duration brief_patience = 2s;

/// One thing that is looked at again and again, by a coroutine of its own.
struct routine {
  os::bell wake;
  os::event looked;
  bool has_looked = false;
  std::string problem;

  /// Logs a problem when it begins or changes, and when it ends.
  void note(std::string_view subject, std::string found) {
    if (found != problem && !found.empty()) log::warning(subject, " failed: ", found);
    if (found != problem && found.empty()) log::info(subject, " works again");
    problem = std::move(found);
    has_looked = true;
    looked.notify_all();
  }

  task<> first_look(instant deadline) {
    if (!has_looked) co_await looked.wait_until(deadline);
  }
};

result<disk_space> measure_disk(const std::string& folder) {
  struct statvfs found{};
  if (statvfs(folder.c_str(), &found) != 0) return os::system_failure("measure", folder);
  return disk_space{found.f_blocks * found.f_frsize, found.f_bavail * found.f_frsize, found.f_files, found.f_favail};
}

condition ready_condition(const schedd_contact& schedd) {
  condition ready{.type = "Ready", .heartbeat = schedd.checked, .transition = schedd.since};
  if (schedd.checked == 0) return ready;
  ready.last = schedd.reachable ? finding{true, "ScheddReachable", "the schedd answers"}
                                : finding{false, "ScheddUnreachable", "the schedd does not answer: " + schedd.problem};
  return ready;
}

}  // namespace

struct monitor::state {
  const config::settings* site;
  condor::client* tools;
  own_jobs jobs;
  collector source;

  routine pool_routine;
  routine script_routine;
  routine host_routine;
  std::shared_ptr<const snapshot> pool;  // the last good one
  report scripted;
  string_map pinged_accelerators;
  condition network{.type = "NetworkUnavailable"};
  condition memory{.type = "MemoryPressure"};
  condition disk{.type = "DiskPressure"};
  condition full{.type = "OutOfDisk"};

  [[nodiscard]] bool has_script() const { return !site->capacity.script.empty(); }
  [[nodiscard]] instant next_look() const { return steady_now() + 1s * site->capacity.refresh_seconds; }

  /// Before the quotas. Without `last_good`, a source that is failing says nothing.
  [[nodiscard]] report current(bool last_good) const {
    report content;
    if (has_script()) {
      if (last_good || script_routine.problem.empty()) content = scripted;
    } else if (pool && (last_good || pool_routine.problem.empty())) {
      content.resources = pool_figures(*pool, site->capacity);
    }
    if (site->taints) content.taints = site->taints;
    return content;
  }

  task<> follow_pool() {
    // After a restart, only the first queue query tells which of the running jobs are ours.
    for (const auto deadline = steady_now() + brief_patience; jobs.schedd().checked == 0 && steady_now() < deadline;) {
      co_await os::sleep_for(10ms);
    }
    for (;;) {
      auto found = co_await source.look(site->inventory);
      if (found) pool = std::make_shared<const snapshot>(std::move(*found));
      network.observe(found ? finding{false, "CollectorReachable", "the collector answers"}
                            : finding{true, "CollectorUnreachable", found.error().message},
                      wall_now());
      pool_routine.note("the query of the collector", found ? "" : found.error().message);
      co_await pool_routine.wake.wait_until(next_look());
    }
  }

  task<> follow_script() {
    for (;;) {
      if (has_script()) {
        const auto found = co_await run_resource_script(site->capacity.script, tools->environment());
        if (found) scripted = *found;
        script_routine.note("ClusterResourcesScript", found ? "" : found.error().message);
      }
      co_await script_routine.wake.wait_until(next_look());
    }
  }

  task<> follow_host() {
    for (;;) {
      result<disk_space> space;
      std::function<void()> measure = [&space, folder = site->data_folder] { space = measure_disk(folder); };
      co_await os::offload(std::move(measure));
      const auto now = wall_now();
      memory.observe(memory_pressure(os::read_file("/proc/meminfo").value_or("")), now);
      disk.observe(disk_pressure(space), now);
      full.observe(out_of_disk(space), now);
      host_routine.note("measuring the data folder", space ? "" : space.error().message);
      co_await host_routine.wake.wait_until(next_look());
    }
  }
};

monitor::monitor(const config::settings& site, condor::client& tools, own_jobs jobs) {
  collector source(tools, jobs.includes);
  state_ = std::make_unique<state>(&site, &tools, std::move(jobs), std::move(source));
}

monitor::~monitor() = default;

void monitor::start() {
  os::spawn(state_->follow_pool());
  os::spawn(state_->follow_script());
  os::spawn(state_->follow_host());
}

void monitor::reload() {
  for (auto* each : {&state_->pool_routine, &state_->script_routine, &state_->host_routine}) each->wake.ring();
}

task<result<std::string>> monitor::ping() {
  auto& self = *state_;
  if (const auto problem = self.tools->credential_problem()) co_return fail(*problem, fault::unavailable);
  auto& source = self.has_script() ? self.script_routine : self.pool_routine;
  co_await source.first_look(steady_now() + first_look_patience);

  const auto schedd = self.jobs.schedd();
  if (schedd.checked != 0 && !schedd.reachable &&
      (wall_now() - schedd.since) / one_second >= self.site->node.not_ready_after_seconds) {
    co_return fail(cat("the schedd has not answered since ", format_time(schedd.since), ": ", schedd.problem),
                   fault::unavailable);
  }
  auto content = self.current(false);
  content.resources = within_quota(content.resources, self.site->capacity.quota);
  zero_vanished(content.resources, self.pinged_accelerators);
  co_return ping_json(content);
}

task<std::string> monitor::node_json() {
  auto& self = *state_;
  const auto began = steady_now();
  co_await self.pool_routine.first_look(began + first_look_patience);
  co_await self.host_routine.first_look(began + brief_patience);
  if (self.has_script()) co_await self.script_routine.first_look(began + brief_patience);
  const std::array conditions{ready_condition(self.jobs.schedd()), self.network, self.memory, self.disk, self.full};
  co_return node_object(*self.site, self.current(true), internal_address(*self.site, os::own_addresses()), conditions);
}

task<std::string> monitor::inventory_json() {
  auto& self = *state_;
  co_await self.pool_routine.first_look(steady_now() + first_look_patience);
  auto pool = self.pool ? self.pool : std::make_shared<const snapshot>();
  auto problem = self.pool_routine.has_looked ? self.pool_routine.problem : "the collector has not answered yet";
  co_return co_await write_inventory(std::move(pool), std::move(problem));
}

result<> monitor::ready() const {
  const auto found = ready_condition(state_->jobs.schedd()).last;
  if (!found.holds) return fail("the schedd has not been asked yet", fault::unavailable);
  if (!*found.holds) return fail(found.message, fault::unavailable);
  return {};
}

std::string monitor::explain_wait(const plan::resources& needs) const {
  if (!state_->pool || !state_->pool_routine.problem.empty()) return {};
  return node::explain_wait(*state_->pool, needs);
}

}  // namespace interlink::node
