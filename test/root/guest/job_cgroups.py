"""The cgroups that other versions and setups of HTCondor give a job, made by root while the job's wrapper waits.

No package has the daemons of HTCondor 25 for this machine. The steps follow its proc_family_direct_cgroup_v2.cpp.
"""

import os
import threading
from pathlib import Path

TOP = Path("/sys/fs/cgroup")
CONTROLLERS = "+memory +pids +cpu +io"
# A .slice with a .scope, as since 24.8.1; the same, but left to root; and delegated, with room for one more cgroup.
HTCONDOR_25, UNDELEGATED, CRAMPED = "25", "undelegated", "cramped"

WRAPPER = """#!/bin/sh -e
mkfifo {directory}/$$
echo $$ >{directory}/requests
read -r machine_ad <{directory}/$$
_CONDOR_MACHINE_AD=${{machine_ad:-$_CONDOR_MACHINE_AD}} exec "$@"
"""


def cgroup_of(pid):
    return TOP / Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::/")


def remove_tree(cgroup):
    """As HTCondor does once the job has ended. True if that has worked."""
    (cgroup / "cgroup.kill").write_text("1")
    try:
        for each in sorted([cgroup, *cgroup.rglob("*/")], key=lambda path: -len(str(path))):
            each.rmdir()
    except OSError:
        return False
    return True


class JobCgroups:
    """While `layout` is None, jobs stay where the pool has put them. `last` is the latest job's cgroup."""

    def __init__(self, directory):
        self.directory, self.layout, self.last = directory, None, None
        directory.chmod(0o1777)
        self.wrapper = directory / "wrapper"
        self.wrapper.write_text(WRAPPER.format(directory=directory))
        self.wrapper.chmod(0o755)
        os.mkfifo(directory / "requests")
        (directory / "requests").chmod(0o666)
        self.requests = os.fdopen(os.open(directory / "requests", os.O_RDWR))
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def close(self):
        (self.directory / "requests").write_text("\n")
        self.thread.join()
        self.requests.close()

    def serve(self):
        while pid := self.requests.readline().strip():
            self.last = cgroup_of(pid)
            machine_ad = ""
            if self.layout:
                self.last = self.move(pid)
                machine_ad = self.ad_of_25(pid)
            # Not with O_CREAT, which the kernel may refuse for another user's pipe in such a directory.
            with os.fdopen(os.open(self.directory / pid, os.O_WRONLY), "w") as answer:
                print(machine_ad, file=answer)

    def move(self, pid):
        """To a place outside the pool's own cgroup, whose starter then sees no kill, as that of 25 heeds none."""
        job = TOP / f"services/job_{pid}.slice"
        job.mkdir()
        (job / "cgroup.subtree_control").write_text(CONTROLLERS)
        scope = job / f"job_{pid}.scope"
        scope.mkdir()
        (job / "memory.max").write_text((cgroup_of(pid) / "memory.max").read_text())
        (job / "memory.oom.group").write_text("1")
        (scope / "cgroup.procs").write_text(pid)
        if self.layout == CRAMPED:
            (job / "cgroup.max.descendants").write_text("2")
        if self.layout != UNDELEGATED:
            owner = Path(f"/proc/{pid}").stat()
            for name in (".", "cgroup.procs", "cgroup.subtree_control"):
                os.chown(job / name, owner.st_uid, owner.st_gid)
        return job

    def ad_of_25(self, pid):
        lines = Path(f"/proc/{pid}/cwd/.machine.ad").read_text().splitlines()
        version = 'CondorVersion = "$CondorVersion: 25.7.2 2026-03-11 $"'
        copy = self.directory / f"{pid}.ad"
        copy.write_text("\n".join(version if line.startswith("CondorVersion ") else line for line in lines))
        return copy
