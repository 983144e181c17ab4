#include "cli/pool/entrypoints.hpp"

#include <algorithm>

#include "cli/pool/credentials.hpp"
#include "common/k8s/quantity.hpp"

namespace interlink::pool {
namespace {

constexpr std::string_view script_preparation = R"sh(
PATH=$PATH:/usr/sbin
export CONDOR_CONFIG="$state/condor_config"
if [ "${1:-}" = ready ]; then
  advertised | grep -q .
  exit
fi

refuse() { echo "start-$role: $*" >&2 && exit 1; }
[ "$(id -u)" != 0 ] || refuse "the pool runs as an ordinary user; set runAsUser in SecurityContext"
id -un >/dev/null 2>&1 || refuse "HTCondor needs an account for the user $(id -u), and the image has none"
master=$(command -v condor_master) || refuse "the image has no condor_master"
release=$(dirname "$(dirname "$(readlink -f "$master")")")
helpers=$release/libexec/condor
[ -d "$helpers" ] || helpers=$release/libexec

# HTCondor reads keys and tokens only from files that are private to its user.
mkdir -p "$state/log" "$state/spool" "$state/execute" "$state/lock" "$state/keys" "$state/tokens"
install -m 600 "$credentials/token" "$state/tokens/token"
[ ! -e "$credentials/signing-key" ] || install -m 600 "$credentials/signing-key" "$state/keys/$key_name"

printf '%s = %s\n' LOCAL_DIR "$state" RELEASE_DIR "$release" LIBEXEC "$helpers" \
  CONDOR_HOST "$manager" TRUST_DOMAIN "$pool" SEC_TOKEN_ISSUER_KEY "$key_name" >"$CONDOR_CONFIG"
cat >>"$CONDOR_CONFIG" <<'END'
LOCAL_CONFIG_DIR =
LOG = $(LOCAL_DIR)/log
SPOOL = $(LOCAL_DIR)/spool
EXECUTE = $(LOCAL_DIR)/execute
LOCK = $(LOCAL_DIR)/lock
RUN = $(LOCK)
UID_DOMAIN = $(TRUST_DOMAIN)
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
MAIL = /bin/true
UPDATE_INTERVAL = 20
MASTER_UPDATE_INTERVAL = 20

SEC_PASSWORD_DIRECTORY = $(LOCAL_DIR)/keys
SEC_TOKEN_DIRECTORY = $(LOCAL_DIR)/tokens
SEC_TOKEN_SYSTEM_DIRECTORY = $(SEC_TOKEN_DIRECTORY)
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_ENCRYPTION = REQUIRED
SEC_DEFAULT_INTEGRITY = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = IDTOKENS
SEC_CLIENT_AUTHENTICATION_METHODS = IDTOKENS
ALLOW_READ = *@$(TRUST_DOMAIN)
ALLOW_DAEMON = condor@$(TRUST_DOMAIN)
ALLOW_NEGOTIATOR = $(ALLOW_DAEMON)
ALLOW_ADMINISTRATOR = $(ALLOW_DAEMON)
ALLOW_WRITE = $(ALLOW_DAEMON), interlink@$(TRUST_DOMAIN)
ALLOW_ADVERTISE_MASTER = $(ALLOW_DAEMON), execute@$(TRUST_DOMAIN)
ALLOW_ADVERTISE_STARTD = $(ALLOW_ADVERTISE_MASTER)

)sh";

/// The lock keeps a new schedd off the queue while the last pod's still runs. The processes that follow inherit it.
constexpr std::string_view script_queue_lock = R"sh(
mkdir -p "$queue/spool" || refuse "the user $(id -u) cannot write to the queue's claim"
exec 9>>"$queue/lock"
echo "start-$role: taking the lock of the queue"
flock 9 || refuse "cannot lock $queue/lock"
echo "SPOOL = $queue/spool" >>"$CONDOR_CONFIG"
)sh";

constexpr std::string_view script_launch = R"sh(
[ ! -e "$entrypoints/init-$role" ] || sh -e "$entrypoints/init-$role" || refuse "the init command failed"

until getent hosts "$manager" >/dev/null; do
  echo "start-$role: waiting for the name $manager"
  sleep 2
done
for name in $logs; do
  touch "$state/log/$name"
  tail -n 0 -F "$state/log/$name" &
done
exec "$master" -f
)sh";

struct role_script {
  std::string logs;
  std::string query;  // prints something once the collector has the node's ad
  std::string settings;
};

/// The limit, or else the request. HTCondor would otherwise offer the whole Kubernetes node.
std::optional<k8s::quantity> limit_or_request(const role& node_role, std::string_view resource) {
  for (const auto* amounts : {&node_role.limits, &node_role.requests}) {
    if (const auto found = amounts->find(resource); found != amounts->end()) {
      return k8s::quantity::parse(found->second);
    }
  }
  return std::nullopt;
}

std::string slot_settings(const role& node_role) {
  const auto whole = [](k8s::quantity amount, std::int64_t unit) {
    return std::clamp<std::int64_t>(amount.floor(unit), 1, INT32_MAX);
  };
  std::string text;
  if (const auto cpu = limit_or_request(node_role, "cpu")) text += cat("NUM_CPUS = ", whole(*cpu, 1), "\n");
  if (const auto memory = limit_or_request(node_role, "memory"))
    text += cat("MEMORY = ", whole(*memory, k8s::mebibyte), "\n");
  if (std::ranges::any_of(node_role.limits, [](const auto& limit) { return limit.first.ends_with("/gpu"); })) {
    text += "use feature : GPUs\n";
  }
  return text;
}

role_script script_of(const spec& pool, const role& node_role) {
  if (node_role.name == "manager") {
    return {"CollectorLog NegotiatorLog", "-negotiator -autoformat Name",
            "DAEMON_LIST = MASTER, COLLECTOR, NEGOTIATOR\n"
            "NEGOTIATOR_INTERVAL = 10\n"
            "NEGOTIATOR_MIN_INTERVAL = 2\n"
            "NEGOTIATOR_CYCLE_DELAY = 2\n"
            "NEGOTIATOR_UPDATE_INTERVAL = 20\n"
            "# A pod that has gone should not count as capacity for long.\n"
            "CLASSAD_LIFETIME = 120\n"};
  }
  if (node_role.name == "submit") {
    return {"SchedLog", "-schedd -autoformat Name",
            cat("DAEMON_LIST = MASTER, SCHEDD\nSCHEDD_NAME = ", schedd_name(pool),
                "\nSCHEDD_INTERVAL = 20\nSCHEDD_MIN_INTERVAL = 2\n")};
  }
  return {"StartLog", R"x(-constraint "Machine == \"$(condor_config_val FULL_HOSTNAME)\"" -autoformat Name)x",
          "DAEMON_LIST = MASTER, STARTD\nSTART = true\nRUNBENCHMARKS = false\nuse feature : PartitionableSlot\n"
          "# condor_tail cannot find a job's starter before this update.\n"
          "STARTER_INITIAL_UPDATE_INTERVAL = 1\n" +
              slot_settings(node_role)};
}

}  // namespace

std::string entrypoint(const spec& pool, const role& node_role) {
  const auto script = script_of(pool, node_role);
  std::string queue_part;
  if (pool.mounts_queue(node_role)) queue_part = cat("\nqueue=", queue_directory, script_queue_lock);
  return cat("#!/bin/sh\nset -eu\n",                                  //
             "pool=", pool.name, "\nrole=", node_role.name, "\n",     //
             "manager=", collector_host(pool), "\n",                  //
             "entrypoints=", entrypoints_directory, "\n",             //
             "credentials=", credentials_directory, "\n",             //
             "state=", state_directory, "\n",                         //
             "key_name=", signing_key_name, "\n",                     //
             "logs='MasterLog ", script.logs, "'\n",                  //
             "advertised() { condor_status ", script.query, "; }\n",  //
             script_preparation, script.settings, "END\n", queue_part, script_launch);
}

}  // namespace interlink::pool
