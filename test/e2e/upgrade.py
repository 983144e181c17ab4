"""./dev test-upgrade: the daemon in RELEASED_PROGRAMS hands its data directory and its jobs to this one."""

import os
import subprocess
from pathlib import Path

import pytest
from direct_node import is_ready, state_of
from link_client import link_section
from plugin import DAEMON
from specs import await_file, pod_request, sharing, shell
from waiting import eventually

RELEASED = Path(os.environ["RELEASED_PROGRAMS"]) / DAEMON.name
RELEASE = subprocess.run([RELEASED, "--version"], text=True, capture_output=True, check=True).stdout.split()[1]


@pytest.mark.parametrize("remote", [False, True])
def test_pods_of_the_released_daemon_go_on_under_this_one(start, share, remote):
    plugin = start(remote=remote, program=RELEASED)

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


@pytest.mark.skipif(RELEASE.startswith("1.0."), reason="release 1.0 cannot be a node")
@pytest.mark.parametrize("remote", [False, True])
def test_linked_pods_of_the_released_node_go_on_under_this_one(direct, share, remote):
    node = direct(linked=True, remote=remote, program=RELEASED)
    node.put("configmaps", "level", data={"level": "info"})
    follower = node.create(
        shell(
            "echo before; until grep debug /c/level; do sleep 0.2; done",
            volumeMounts=[{"name": "c", "mountPath": "/c"}],
        ),
        volumes=[{"name": "c", "configMap": {"name": "level"}}],
    )
    probe = {"exec": {"command": ["test", "!", "-e", "/share/sick"]}, "periodSeconds": 1, "failureThreshold": 1}
    server = node.create(shell("trap '' TERM; sleep 600", readinessProbe=probe), terminationGracePeriodSeconds=600)
    ending = node.create(shell(f"{await_file('between')}; echo between"))
    for pod in (follower, server, ending):
        pod.running()
    server.when(is_ready)
    started = state_of(server.read()["status"])["running"]["startedAt"]
    node_uid = node.node()["metadata"]["uid"]
    node.plugin.stop()
    (share / "between").touch()

    node.plugin.command[0] = DAEMON
    node.plugin.start()
    node.await_registration()
    assert node.node()["metadata"]["uid"] == node_uid
    assert ending.output() == "between\n"
    eventually(lambda: node.run("exec", server.name, "--", "echo", "linked").stdout == "linked\n", "the link")
    node.put("configmaps", "level", data={"level": "debug"})
    assert follower.output() == "before\ndebug\n"

    (share / "sick").touch()
    status = server.when(lambda status: not is_ready(status))
    assert state_of(status)["running"]["startedAt"] == started
    assert "Failed readiness probe" in server.event("Unhealthy")["message"]
    server.delete(gracePeriodSeconds=1)
    server.await_removal()
    assert node.create(shell("echo new")).output() == "new\n"
