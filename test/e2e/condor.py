"""A real HTCondor pool on loopback, owned by one test or one test worker."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from waiting import eventually, unused_port

SETTINGS = """
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
LOCAL_CONFIG_DIR =
LOG = $(LOCAL_DIR)/log
SPOOL = $(LOCAL_DIR)/spool
EXECUTE = $(LOCAL_DIR)/execute
LOCK = $(LOG)
RUN = $(LOG)
SEC_PASSWORD_DIRECTORY = $(LOCAL_DIR)/keys
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
MAIL = /bin/true

CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:$(SHARED_PORT_PORT)
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
NO_DNS = true
DEFAULT_DOMAIN_NAME = localhost
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE

SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
ALLOW_READ = *
ALLOW_WRITE = $(USERNAME)@*
ALLOW_DAEMON = $(ALLOW_WRITE)
ALLOW_NEGOTIATOR = $(ALLOW_WRITE)
ALLOW_ADMINISTRATOR = $(ALLOW_WRITE)

# More than the machine has, since test pods mostly sleep.
NUM_CPUS = 32
MEMORY = 32768
START = true
RUNBENCHMARKS = false
UPDATE_INTERVAL = 2
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_MIN_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
SCHEDD_INTERVAL = 2
SCHEDD_MIN_INTERVAL = 1
MASTER_BACKOFF_CONSTANT = 1
MASTER_BACKOFF_CEILING = 2
"""
TOKENS = "SEC_DEFAULT_AUTHENTICATION_METHODS = FS, IDTOKENS\nSEC_TOKEN_POOL_SIGNING_KEY_FILE = $(LOCAL_DIR)/keys/POOL\n"
# HTCondor's own, with which a job that finds no kept claim waits for the negotiator.
DEFAULT_TIMERS = """
UPDATE_INTERVAL = 300
NEGOTIATOR_INTERVAL = 60
NEGOTIATOR_MIN_INTERVAL = 5
NEGOTIATOR_CYCLE_DELAY = 20
SCHEDD_INTERVAL = 300
SCHEDD_MIN_INTERVAL = 5
"""
# So that no job gets the slot, of another size, that an earlier one has left.
NO_KEPT_CLAIMS = "JOB_TRANSFORM_NAMES = NoKeptClaims\nJOB_TRANSFORM_NoKeptClaims = SET KeepClaimIdle 0\n"
# As on an HTCondor-CE, only a copy of each job runs.
ROUTER = """
DAEMON_LIST = $(DAEMON_LIST) JOB_ROUTER
JOB_ROUTER_USE_DEPRECATED_ROUTER_ENTRIES = false
JOB_ROUTER_POLLING_PERIOD = 1
JOB_ROUTER_ROUTE_NAMES = Batch
JOB_ROUTER_ROUTE_Batch @=end
  UNIVERSE vanilla
  REQUIREMENTS isUndefined(RoutedFromJobId)
@end
START = !isUndefined(TARGET.RoutedFromJobId)
"""


def wrap_tool(directory, name, script):
    """For faults that a real pool cannot produce: a PATH on which `name` is a script, with the real tool in $real."""
    (directory / name).write_text(f"#!/bin/sh\nreal={shutil.which(name)}\n{script}\n")
    (directory / name).chmod(0o755)
    return {"PATH": f"{directory}:{os.environ['PATH']}"}


class Pool:
    """One machine with 32 CPUs and 32 GiB. `extra` is more HTCondor configuration."""

    def __init__(self, extra=""):
        # Not under pytest's directories: HTCondor's socket paths must be short.
        self.directory = Path(tempfile.mkdtemp(prefix="pool-"))
        port = unused_port()
        self.collector = f"127.0.0.1:{port}"
        for name in ("log", "spool", "execute", "keys"):
            (self.directory / name).mkdir()
        self.config = self.directory / "config"
        self.config.write_text(f"LOCAL_DIR = {self.directory}\nSHARED_PORT_PORT = {port}\n{SETTINGS}\n{extra}\n")
        self.env = {**os.environ, "CONDOR_CONFIG": str(self.config)}
        self.master = subprocess.Popen(["setpriv", "--pdeathsig", "QUIT", "condor_master", "-f"], env=self.env)
        try:
            self.schedd = eventually(lambda: self.tool("condor_status", "-schedd", "-af", "Name"), "the schedd")
            eventually(lambda: self.tool("condor_status", "-af", "Name"), "a slot")
        except BaseException:
            self.close()
            raise

    def close(self):
        self.master.send_signal(signal.SIGQUIT)
        self.master.wait(90)
        subprocess.run(["chmod", "-R", "u+rwX", self.directory], check=False)
        shutil.rmtree(self.directory, ignore_errors=True)

    def tool(self, *words, stdin=None, check=False):
        """Its output; empty if it fails, unless `check`."""
        done = subprocess.run(words, env=self.env, input=stdin, text=True, capture_output=True, timeout=90)
        assert not (check and done.returncode), done.stderr
        return "" if done.returncode else done.stdout.strip()

    def ads(self, tool, constraint):
        return json.loads(self.tool(tool, "-json", "-constraint", constraint, check=True) or "[]")

    def queued(self, pod):
        return self.ads("condor_q", f'InterlinkPodUID == "{pod.uid}"')

    def history(self, pod):
        return self.ads("condor_history", f'InterlinkPodUID == "{pod.uid}"')

    def schedd_answers(self):
        return bool(self.tool("condor_q", "-totals"))

    def schedd_pid(self):
        return int(eventually(lambda: self.tool("pgrep", "-P", str(self.master.pid), "-x", "condor_schedd")))

    def stop_schedd(self):
        pid = self.schedd_pid()
        self.tool("condor_off", "-fast", "-schedd", check=True)
        eventually(lambda: not Path(f"/proc/{pid}").exists(), "the schedd to stop")

    def start_schedd(self):
        self.tool("condor_on", "-schedd", check=True)
        eventually(self.schedd_answers, "the schedd to answer")

    def access_point(self, name, **more):
        """An entry of AccessPoints."""
        return {"Name": name, "Collector": self.collector, "Schedd": self.schedd, **more}

    def token(self, *flags, user=None):
        """An IDTOKEN, from a pool that was started with TOKENS."""
        key = self.directory / "keys/POOL"
        if not key.exists():
            key.touch(0o600)
            key.write_text("a signing key for one test")
        identity = f"{user or self.tool('id', '-un')}@{self.tool('condor_config_val', 'UID_DOMAIN')}"
        return self.tool("condor_token_create", "-identity", identity, *flags, check=True) + "\n"

    def remote_flags(self):
        return ["--collector-host", self.collector, "--schedd-host", self.schedd]
