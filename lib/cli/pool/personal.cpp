#include "cli/pool/personal.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "common/io/child.hpp"
#include "common/io/lock.hpp"
#include "common/io/system.hpp"

namespace interlink::pool {
namespace {

constexpr duration personal_start_limit = 60s;
constexpr duration personal_stop_limit = 20s;

/// Port 0 lets the kernel choose, and the tools then find the collector through its address file.
constexpr std::string_view personal_settings = R"(
LOG = $(LOCAL_DIR)/log
SPOOL = $(LOCAL_DIR)/spool
EXECUTE = $(LOCAL_DIR)/execute
LOCK = $(LOCAL_DIR)/lock
RUN = $(LOCAL_DIR)/lock
SEC_PASSWORD_DIRECTORY = $(LOCAL_DIR)/lock
SEC_TOKEN_SYSTEM_DIRECTORY = $(LOCAL_DIR)/lock
LOCAL_CONFIG_DIR =
LOCAL_CONFIG_FILE = $(LOCAL_DIR)/condor_config.local
REQUIRE_LOCAL_CONFIG_FILE = false
DAEMON_LIST = MASTER, COLLECTOR, NEGOTIATOR, SCHEDD, STARTD

CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:0
COLLECTOR_ADDRESS_FILE = $(LOG)/.collector_address
SHARED_PORT_PORT = 0
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
NO_DNS = true
DEFAULT_DOMAIN_NAME = localhost
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
MAIL = /bin/true

SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
ALLOW_READ = *
ALLOW_WRITE = $(USERNAME)@*
ALLOW_DAEMON = $(ALLOW_WRITE)
ALLOW_NEGOTIATOR = $(ALLOW_WRITE)
ALLOW_ADMINISTRATOR = $(ALLOW_WRITE)

START = true
RUNBENCHMARKS = false
UPDATE_INTERVAL = 5
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_MIN_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
SCHEDD_INTERVAL = 5
SCHEDD_MIN_INTERVAL = 1
# A new claim is quick here, and a kept one would hold up a larger pod on these few CPUs.
CLAIM_WORKLIFE = 5
)";

result<std::string> find_master() {
  const auto found = io::find_program("condor_master", io::variable("PATH") + ":/usr/sbin:/usr/local/sbin");
  if (!found) return fail("--personal-pool needs HTCondor's daemons, and condor_master is not on PATH or in /usr/sbin");
  return io::real_path(*found);
}

result<> write_personal_config(const std::string& directory, const std::string& master) {
  if (directory.contains('$') || has_control_characters(directory)) {
    return fail(cat("HTCondor's configuration cannot name the directory ", quote(directory),
                    "; choose another DataRootFolder"));
  }
  for (const auto* name : {"log", "spool", "execute", "lock"}) {
    if (auto made = io::make_directories(cat(directory, "/", name), 0755); !made) return made;
  }
  // What an earlier pool left there names a port that may now be another program's.
  for (const auto* name : {"log/.collector_address", "spool/.schedd_address", "lock/shared_port_ad"}) {
    if (auto removed = io::remove_tree(cat(directory, "/", name)); !removed) return removed;
  }
  const auto release = io::parent_of(io::parent_of(master));
  const auto* const helpers = io::is_directory(release + "/libexec/condor") ? "/libexec/condor" : "/libexec";
  return io::write_file(directory + "/condor_config",
                        cat("# Written at each start. Settings of your own go in condor_config.local.\n",
                            "LOCAL_DIR = ", directory, "\nRELEASE_DIR = ", release, "\nSBIN = ", io::parent_of(master),
                            "\nLIBEXEC = ", release, helpers, personal_settings),
                        0644);
}

/// The master inherits this lock, so the pool of a daemon that was killed holds it until it has shut down.
task<result<io::file>> lock_personal_directory(std::string directory) {
  auto lock = co_await io::lock_file(directory + "/pool.lock", steady_now() + personal_stop_limit);
  if (!lock && lock.error().kind == fault::unavailable)
    co_return fail("another personal pool is running in " + directory);
  co_return lock;
}

task<bool> is_advertised(std::string config_file, std::string kind) {
  const io::command query{.arguments = {"condor_status", kind, "-autoformat", "Name"},
                          .environment = {"CONDOR_CONFIG=" + config_file}};
  const io::run_options options{.limit = 5s};
  const auto outcome = co_await io::run_command(query, options);
  co_return outcome.succeeded() && !trim(outcome.output).empty();
}

}  // namespace

struct personal::state {
  std::string directory;
  io::child master;
};

personal::personal(std::unique_ptr<state> started) : state_(std::move(started)) {}

personal::~personal() = default;

std::string personal::config_file() const { return state_->directory + "/condor_config"; }

task<result<std::unique_ptr<personal>>> personal::start(std::string directory) {
  if (geteuid() == 0)
    co_return fail("--personal-pool must be run by an ordinary user: HTCondor takes no jobs from root");
  directory = io::absolute(directory);
  const auto program = find_master();
  if (!program) co_return std::unexpected(program.error());
  if (const auto made = io::make_directories(directory); !made) co_return std::unexpected(made.error());
  const auto lock = co_await lock_personal_directory(directory);
  if (!lock) co_return std::unexpected(lock.error());

  // SIGQUIT is HTCondor's fast shutdown, in which the master ends the other daemons and their jobs.
  const io::command command{.arguments = {*program, "-f"},
                            .environment = {cat("CONDOR_CONFIG=", directory, "/condor_config")},
                            .directory = directory,
                            .orphan_signal = SIGQUIT};
  auto master = write_personal_config(directory, *program)
                    .and_then([&] { return io::open(directory + "/log/master.out", O_WRONLY | O_CREAT | O_TRUNC); })
                    .and_then([&](const io::file& output) {
                      return io::child::start(command, {-1, output.get(), output.get(), lock->get()});
                    });
  if (!master) co_return std::unexpected(master.error());
  std::unique_ptr<personal> pool(new personal(std::make_unique<state>(directory, std::move(*master))));

  const auto deadline = steady_now() + personal_start_limit;
  while (steady_now() < deadline) {
    if (const auto code = co_await pool->state_->master.wait_until(steady_now() + 200ms)) {
      const auto output = one_line(io::read_file(directory + "/log/master.out").value_or(""));
      co_return fail(cat("condor_master exited with code ", *code, "; see ", directory, "/log. ", output));
    }
    if (!co_await is_advertised(pool->config_file(), "-schedd")) continue;
    if (co_await is_advertised(pool->config_file(), "-startd")) co_return pool;
  }
  co_await pool->stop();
  co_return fail(cat("the personal pool did not come up within a minute; see ", directory, "/log"));
}

task<> personal::stop() {
  state_->master.signal(SIGQUIT);
  if (co_await state_->master.wait_until(steady_now() + personal_stop_limit)) co_return;
  state_->master.signal_group(SIGKILL);
  co_await state_->master.wait_until(steady_now() + 5s);
}

}  // namespace interlink::pool
