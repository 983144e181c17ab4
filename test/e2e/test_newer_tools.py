"""The daemon with HTCondor 25's client tools, which HTCONDOR_25 names, and the tests' older pool."""

import os
import subprocess

import pytest
from specs import await_file, pod_request, sharing, shell
from waiting import eventually


@pytest.mark.parametrize("remote", [False, True])
def test_pods_live_through_htcondor_25s_tools(start, share, remote):
    tools = os.environ["HTCONDOR_25"]
    assert "$CondorVersion: 25." in subprocess.check_output([f"{tools}/condor_version"], text=True)
    plugin = start(remote=remote, env={"PATH": f"{tools}:{os.environ['PATH']}"})
    assert plugin.ping()["resources"]["cpu"]
    burst = [shell(f"echo {n}; exit {n}", resources={"limits": {"memory": f"{100 + n}Mi"}}) for n in range(4)]
    short = plugin.create_together([pod_request(each) for each in burst])
    long = plugin.create(sharing(share, pod_request(shell(f"echo live; {await_file('never')}"))))
    assert [(pod.end()["exitCode"], pod.log()) for pod in short] == [(n, f"{n}\n") for n in range(4)]
    long.running()
    eventually(lambda: long.log() == "live\n", "the live log")
    long.delete()
    eventually(lambda: not any(map(plugin.pool.queued, [*short, long])), "the jobs to leave the queue")
