"""HTCondor as sites run it: started by root, with a cgroup and a hard memory limit for each job."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from condor import NO_KEPT_CLAIMS, SETTINGS, Pool
from images import runtime
from plugin import Plugin
from waiting import eventually, unused_port

# The accounts that submit jobs, which then run as them. Only the second has subordinate ids.
PLAIN, MAPPED = "plain", "mapped"

AS_ROOT = f"""
# Or the master would rewrite the machine's sysctls.
ENABLE_KERNEL_TUNING = false
BASE_CGROUP = htcondor
CGROUP_MEMORY_LIMIT_POLICY = hard
# Or a job could get a larger slot, and so the memory limit, that an earlier one has left.
START = MY.DynamicSlot =!= true || MY.Memory == quantize(TARGET.RequestMemory, 128)
{NO_KEPT_CLAIMS}
UID_DOMAIN = localhost
TRUST_UID_DOMAIN = true
CONDOR_Q_ONLY_MY_JOBS = false
ALLOW_WRITE = *@*
ALLOW_DAEMON = condor@* root@*
ALLOW_NEGOTIATOR = $(ALLOW_DAEMON)
ALLOW_ADMINISTRATOR = $(ALLOW_DAEMON)
# Or newuidmap could not use the subordinate ids.
DISABLE_SETUID = false
STARTER_INITIAL_UPDATE_INTERVAL = 2
STARTER_UPDATE_INTERVAL = 2
SHADOW_QUEUE_UPDATE_INTERVAL = 2
"""


def add_accounts():
    """Into the bed's own /etc."""
    for name in (PLAIN, MAPPED):
        subprocess.run(["useradd", "--no-log-init", "--user-group", "--home-dir=/nonexistent", name], check=True)
    for table in ("subuid", "subgid"):
        Path("/etc", table).write_text(f"{MAPPED}:3000000:65536\n")


def open_directory(owner="root"):
    """A new directory that jobs can read, and that `owner` can write to."""
    directory = Path(tempfile.mkdtemp())
    directory.chmod(0o755)
    shutil.chown(directory, owner, owner)
    return directory


class RootPool(Pool):
    """`extra` is more HTCondor configuration."""

    def __init__(self, extra=""):
        self.directory = open_directory()
        port = unused_port()
        self.collector = f"127.0.0.1:{port}"
        for name in ("log", "spool", "execute"):
            (self.directory / name).mkdir()
            shutil.chown(self.directory / name, "condor", "condor")
        (self.directory / "keys").mkdir(mode=0o700)
        self.config = self.directory / "config"
        self.config.write_text(f"LOCAL_DIR = {self.directory}\nSHARED_PORT_PORT = {port}\n{SETTINGS}{AS_ROOT}{extra}\n")
        self.env = {**os.environ, "CONDOR_CONFIG": str(self.config)}
        self.master = subprocess.Popen(["condor_master", "-f"], env=self.env)
        self.schedd = eventually(lambda: self.tool("condor_status", "-schedd", "-af", "Name"), "the schedd")
        eventually(lambda: self.tool("condor_status", "-af", "Name"), "a slot")

    def scratch_directories(self):
        return set((self.directory / "execute").glob("dir_*"))


def as_user(user):
    """The words that go before a command."""
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]


def start_daemon(pool, user, **config):
    config = {"SingularityPath": runtime(), "QueuePollSeconds": 1, **config}
    return Plugin(open_directory(user), pool, config, wrapper=as_user(user)).start()
