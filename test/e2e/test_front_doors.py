"""interLink's routes and the commands, on a daemon that is a node."""

import subprocess

from plugin import DAEMON
from specs import pod_request, shell
from waiting import eventually


def test_interlinks_routes_serve_no_pod_of_the_node_and_the_commands_do(direct):
    node = direct()
    plugin = node.plugin
    running = node.create(shell("echo private; sleep 600"))
    waiting = node.create(shell("true", envFrom=[{"configMapRef": {"name": "absent"}}]))
    eventually(lambda: node.run("logs", running.name).stdout == "private\n", "its log")
    eventually(lambda: "startTime" in node.cluster.ask("GET", waiting.path)["status"], "the other to be seen")

    for pod in (running, waiting):
        namesake = pod_request(shell("true"))
        namesake["pod"]["metadata"].update(uid=pod.uid, annotations={"JobID": "1.0"})
        assert plugin.call("POST", "/create", namesake)[0] == 403
        assert plugin.call("POST", "/delete", namesake["pod"])[0] == 403
        assert plugin.call("GET", "/getLogs", {"PodUID": pod.uid, "ContainerName": "main"})[0] == 403
        assert plugin.ask("GET", "/status", [namesake["pod"]]) == []
    assert [each["state"] for each in plugin.get("/pods")["pods"]] == ["Running"]

    subprocess.run([DAEMON, "delete", running.uid], cwd=plugin.directory, check=True)
    eventually(lambda: not plugin.pool.queued(running), "its job to go")
