"""./dev test-upgrade: the daemon in RELEASED_PROGRAMS hands its data folder and its jobs to this one."""

import os
from pathlib import Path

import pytest
from link_client import link_section
from plugin import DAEMON
from specs import await_file, pod_request, sharing, shell
from waiting import eventually


@pytest.mark.parametrize("remote", [False, True])
def test_pods_of_the_released_daemon_go_on_under_this_one(start, share, remote):
    plugin = start(remote=remote, launch=False)
    plugin.command[0] = Path(os.environ["RELEASED_PROGRAMS"]) / DAEMON.name
    plugin.start()

    def create(script, **more):
        return plugin.create(sharing(share, pod_request(shell(script), **more)))

    ended, doomed = create("echo ended; exit 3"), create("sleep 600")
    running = create(f"echo before; {await_file('after')}; echo after")
    ending = create(f"{await_file('between')}; echo between")
    restarting = create(f"test -e /share/after && exec sleep 600; {await_file('after')}", restartPolicy="Always")
    waiting = plugin.create(pod_request(shell("true", resources={"requests": {"cpu": "4096"}})))
    ended.end()
    for pod in (doomed, running, ending, restarting):
        pod.running()
    plugin.stop()
    (share / "between").touch()

    plugin.command[0] = DAEMON
    plugin.write_config(Link=link_section())
    plugin.start()
    assert (ended.end()["exitCode"], ended.log(), ending.output()) == (3, "ended\n", "between\n")
    assert "running" in running.containers()["main"]["state"]
    (share / "after").touch()
    assert running.output() == "before\nafter\n"
    restarting.when(lambda main: main["restartCount"] == 1 and "running" in main["state"])
    assert len(plugin.pool.queued(waiting)) == 1
    for pod in (doomed, waiting, restarting):
        pod.delete()
    eventually(lambda: not any(map(plugin.pool.queued, plugin.pods)), "the jobs to leave the queue")
    assert create("echo new").output() == "new\n"
